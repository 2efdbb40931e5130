"""Prints the gate's verdicts on files, for `check` and `rehearse`."""

from pathlib import Path

from duckboard.cli.output import echo, echo_fault
from duckboard.errors import Fault
from duckboard.model.declarations import ContradictsRobot
from duckboard.policy.verdict import Verdict


def echo_verdict(verdict: Verdict, name: str | None = None) -> None:
    kind = "LSTM" if verdict.recurrent else "feed-forward"
    if verdict.synthetic:
        kind = f"synthetic {kind}"
    echo(f"ok: {name or verdict.path}: {kind}, needs onnxruntime {verdict.needs_runtime} or newer")
    echo(f"  digest:   {verdict.digest}")
    if verdict.side_files:
        echo(f"  weights:  {', '.join(verdict.side_files)}")
    for warning in verdict.warnings:
        echo(f"  warning:  {warning}")


def echo_refusal(path: Path | str, fault: Fault) -> None:
    # The fault may name another file, such as the manifest.
    echo_fault(fault, label="refused" if str(fault.path) == str(path) else f"refused: {path}")


def outcome_json(path: Path | str, outcome: Verdict | Fault) -> dict[str, object]:
    if isinstance(outcome, Verdict):
        return {"ok": True, **outcome.to_json(), "path": str(path), "error": None}
    found = outcome.contradictions if isinstance(outcome, ContradictsRobot) else ()
    unknown: dict[str, object] = {
        "digest": None,
        "needs_runtime": None,
        "warnings": [each.text for each in found],
        "warning_codes": [each.code for each in found],
    }
    return {"ok": False, "path": str(path), **unknown, "error": outcome.to_json()}

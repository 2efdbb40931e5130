"""Prints the gate's verdicts on files, for `check` and `rehearse`."""

from pathlib import Path

from duckboard.cli.output import echo, echo_fault
from duckboard.errors import Fault
from duckboard.policy.verdict import Verdict


def echo_verdict(verdict: Verdict) -> None:
    kind = "LSTM" if verdict.recurrent else "feed-forward"
    if verdict.synthetic:
        kind = f"synthetic {kind}"
    echo(f"ok: {verdict.path}: {kind}, needs onnxruntime {verdict.needs_runtime} or newer")
    echo(f"  digest:   {verdict.digest}")
    if verdict.side_files:
        echo(f"  weights:  {', '.join(verdict.side_files)}")
    for warning in verdict.warnings:
        echo(f"  warning:  {warning}")


def echo_refusal(path: Path, fault: Fault) -> None:
    # The fault may name another file, such as the manifest.
    echo_fault(fault, label="refused" if fault.path == path else f"refused: {path}")


def outcome_json(path: Path, outcome: Verdict | Fault) -> dict[str, object]:
    if isinstance(outcome, Verdict):
        return {"ok": True, **outcome.to_json(), "error": None}
    unknown: dict[str, object] = {"digest": None, "needs_runtime": None, "warnings": []}
    return {"ok": False, "path": str(path), **unknown, "error": outcome.to_json()}

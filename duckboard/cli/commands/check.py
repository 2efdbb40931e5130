from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec import structs

from duckboard.cli.options import (
    config_option,
    json_option,
    policy_dir_option,
    root_option,
    stored_tuning_option,
    timeout_option,
)
from duckboard.cli.output import echo, echo_json
from duckboard.cli.slots import echo_config_verdict
from duckboard.cli.sources import open_source, sha256_option
from duckboard.cli.tuning import FiniteRange, allow_mismatch_option
from duckboard.cli.verdicts import echo_refusal, echo_verdict, outcome_json
from duckboard.model.declarations import Use, refusal, rejudged
from duckboard.model.errors import PolicyFault
from duckboard.paths import Root
from duckboard.policy.verdict import Verdict

if TYPE_CHECKING:
    from duckboard.policy.gate import Gate
    from duckboard.slots.verdict import ConfigVerdict

Outcomes = Iterator[tuple[Path | str, Verdict | PolicyFault]]


def _version(_ctx: click.Context, _parameter: click.Parameter, version: str | None) -> str | None:
    from duckboard.policy.versions import parse_release

    if version is not None and parse_release(version) is None:
        raise click.BadParameter(f"expected a version such as 1.28 or 1.23.2, found {version!r}")
    return version and version.strip().lstrip("vV")


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--run", is_flag=True, help="Also run each model: finite outputs, and its speed.")
@click.option(
    "--runtime",
    "judge_for",
    metavar="VERSION",
    callback=_version,
    help="Judge for this onnxruntime version, such as the robot's.",
)
@click.option(
    "--action-scale",
    type=FiniteRange(0, 10, min_open=True),
    metavar="N",
    help="The scale that you will load it with.",
)
@click.option(
    "--mode",
    type=click.Choice(["walk", "roller"], case_sensitive=False),
    help="The robot's mode.  [default: walk; in a set, each entry's own]",
)
@allow_mismatch_option
@timeout_option("Refuse a file that hangs onnxruntime within this time.")
@sha256_option
@config_option
@policy_dir_option
@stored_tuning_option
@root_option
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    paths: tuple[str, ...],
    run: bool,
    judge_for: str | None,
    action_scale: float | None,
    mode: str | None,
    allow_mismatch: bool,
    timeout: int,
    sha256: str | None,
    config_file: Path | None,
    policy_dir: Path | None,
    state_dir: Path,
    root: Root,
    as_json: bool,
) -> None:
    """Say whether policies will load, and why not.

    Each PATH is a model, a folder with one model or with a manifest.json, an http(s) URL, or a
    Hugging Face name, ORG/NAME[@REV][:FILE]. With no PATH, check every slot of the robot's config,
    as the agent does when it starts.
    """
    from duckboard.policy.gate import Gate

    if paths and (config_file or policy_dir):
        raise click.UsageError("--config and --policy-dir check the slots: give them no PATH")
    if sha256 and len(paths) != 1:
        raise click.UsageError("--sha256 is that of one model: give one PATH")
    if not paths and (action_scale or mode or allow_mismatch):
        raise click.UsageError("--action-scale, --mode and --allow-mismatch are for a PATH")
    with Gate(timeout, judge_for=judge_for) as gate:
        if paths:
            outcomes = _outcomes(gate, paths, sha256, root, run)
            judged = _held_to(Use(mode, action_scale), outcomes, allow_mismatch)
            ctx.exit(_check_files(gate, judged, run, as_json))
        verdict = _judge(gate, config_file, policy_dir, state_dir, root, run)
        if as_json:
            echo_json({**verdict.to_json(), "runtime": gate.runtime()})
        else:
            echo_config_verdict(verdict, gate.runtime())
        ctx.exit(0 if verdict.runs else 1)


def _judge(
    gate: "Gate", file: Path | None, policy_dir: Path | None, state_dir: Path, root: Root, run: bool
) -> "ConfigVerdict":
    from duckboard.config.layers import read_config
    from duckboard.slots.history import as_tuned
    from duckboard.slots.plan import plan_slots
    from duckboard.slots.verdict import judge_config

    config = read_config(file, root)
    plan = plan_slots(config.settings.policy, policy_dir, root)
    gate.runtime()  # a broken onnxruntime is a fault even where no file is opened
    verdict = judge_config(config, plan, lambda path: gate.validate(path, run=run, root=root), root)
    if verdict.slots.runtime_fault:
        raise verdict.slots.runtime_fault
    return replace(verdict, slots=as_tuned(verdict.slots, root.locate(state_dir)))


def _check_files(gate: "Gate", outcomes: Outcomes, run: bool, as_json: bool) -> int:
    runtime = gate.runtime()
    files = []
    for path, outcome in outcomes:
        files.append(outcome_json(path, outcome))
        if as_json:
            continue
        if isinstance(outcome, Verdict):
            echo_verdict(outcome, str(path))
        else:
            echo_refusal(path, outcome)
    passed = sum(bool(file["ok"]) for file in files)
    ok = passed == len(files)
    if as_json:
        echo_json({"ok": ok, "runtime": runtime, "judged_for": gate.judge_for, "files": files})
    else:
        judged = f", judged for {gate.judge_for}" if gate.judge_for else ""
        depth = "warm-up included" if run else "nothing was run; --run does that"
        echo(f"{passed} of {len(files)} passed with onnxruntime {runtime}{judged} ({depth})")
    return 0 if ok else 1


def _held_to(use: Use, outcomes: Outcomes, allow_mismatch: bool) -> Outcomes:
    for name, outcome in outcomes:
        if isinstance(outcome, Verdict):
            outcome = structs.replace(
                outcome, warnings=rejudged(outcome.warnings, outcome.declared, use)
            )
            if not allow_mismatch and (fault := refusal(outcome.warnings, outcome.path)):
                fault.path = outcome.path if isinstance(name, Path) else None
                outcome = fault
        yield name, outcome


def _outcomes(
    gate: "Gate", sources: Sequence[str], sha256: str | None, root: Root, run: bool
) -> Outcomes:
    from duckboard.model.folders import policy_files
    from duckboard.model.sources import is_remote, public_name, require_sha256

    for source in sources:
        remote = is_remote(source, root)
        try:
            if remote:
                with open_source(source, sha256) as policy:
                    verdict = gate.validate(policy.path, run=run)
                yield policy.origin, verdict
                continue
            files = policy_files(Path(source), root)
        except PolicyFault as fault:
            yield public_name(source) if remote else Path(source), fault
            continue
        for file in files:
            try:
                require_sha256(file, sha256, root)
                yield file, gate.validate(file, run=run, root=root)
            except PolicyFault as fault:
                yield file, fault

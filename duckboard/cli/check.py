"""The commands that examine a policy or a config, and move nothing."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from duckboard.cli.options import (
    PATH,
    config_option,
    json_option,
    policy_dir_option,
    root_option,
    stored_tuning_option,
    timeout_option,
)
from duckboard.cli.output import echo, echo_fault, echo_folded, echo_json
from duckboard.cli.policy_options import (
    FiniteRange,
    allow_mismatch_option,
    open_source,
    sha256_option,
)
from duckboard.cli.views.robot import echo_config_verdict, spell_step
from duckboard.errors import Fault
from duckboard.model.declarations import ContradictsRobot, Use, refusal, rejudged
from duckboard.model.errors import PolicyFault
from duckboard.paths import Root
from duckboard.policy.verdict import Verdict

if TYPE_CHECKING:
    from duckboard.policy.gate import Gate
    from duckboard.replay.rehearsal import Rehearsal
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
def check_command(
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
            outcome = replace(outcome, warnings=rejudged(outcome.warnings, outcome.declared, use))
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


@click.command()
@click.argument("policy", type=PATH)
@click.argument("trace", type=PATH, required=False, metavar="[TRACE|RECORDING]")
@click.option("--label", help="Of a recording, take only the ticks with this label, such as walk.")
@click.option(
    "--all-steps",
    is_flag=True,
    help="Of a recording, compare over every policy's steps, even if this policy made some.",
)
@json_option
@click.pass_context
def rehearse_command(
    ctx: click.Context,
    policy: Path,
    trace: Path | None,
    label: str | None,
    all_steps: bool,
    as_json: bool,
) -> None:
    """Show what a policy does over many steps, and how fast. Nothing moves.

    TRACE is a JSON list of {"obs": [61 numbers], "reset": false}. Without one, the policy sees a
    robot that stands still at its home pose.

    With a flight RECORDING, the policy that made it must reproduce its actions. Any other is
    compared with it, joint by joint.
    """
    from duckboard.policy.gate import Gate

    with Gate() as gate:
        runtime = gate.runtime()
        verdict = gate.validate(policy, run=True)

    # Only now is it known that numpy and onnxruntime import.
    from duckboard.cli.views.comparison import echo_comparison
    from duckboard.policy.network import open_network
    from duckboard.recording.file import Recording
    from duckboard.replay.rehearsal import replay, replay_standing
    from duckboard.replay.replay import compare, read_trace_or_recording
    from duckboard.replay.replay_summary import comparison_json

    source = read_trace_or_recording(trace) if trace else None
    if (label is not None or all_steps) and not isinstance(source, Recording):
        option = "--all-steps" if all_steps else "--label"
        raise click.UsageError(f"{option} chooses ticks of a recording: give one")
    network, comparison = open_network(verdict), None
    try:
        if isinstance(source, Recording):
            comparison = compare(network, source, label, all_steps=all_steps)
            rehearsal = comparison.rehearsal
        else:
            rehearsal = replay(network, source) if source else replay_standing(network)
    except Fault as fault:
        fault.path = fault.path or trace  # it names no model where the observation is at fault
        raise
    verdict = replace(verdict, warnings=(*verdict.warnings, *rehearsal.warnings))
    ok = not comparison or comparison.reproduced is not False
    if as_json:
        actions = enumerate(rehearsal.actions.tolist())
        echo_json(
            {
                "ok": ok,
                **verdict.to_json(),
                "runtime": runtime,
                "trace": trace,
                "steps": len(rehearsal.actions),
                "latency_ms": rehearsal.latency_ms,
                "over_20_ms": rehearsal.late_steps,
                "actions": [None if step in rehearsal.failures else row for step, row in actions],
                "recording": comparison_json(comparison) if comparison else None,
            }
        )
    else:
        echo_verdict(replace(verdict, step_ms=None))  # the steps below say more
        _echo_speed(rehearsal, str(trace or "a standing pose"), runtime)
        if comparison:
            echo_comparison(comparison)
        else:
            _echo_actions(rehearsal)
    ctx.exit(0 if ok else 1)


def _echo_speed(rehearsal: "Rehearsal", source: str, runtime: str) -> None:
    from duckboard.replay.rehearsal import TICK_MS

    latency = "  ".join(f"{name} {value:.3f}" for name, value in rehearsal.latency_ms.items())
    echo(f"{len(rehearsal.actions)} steps of {source}, on this machine with onnxruntime {runtime}")
    echo(f"  step, ms: {latency}; {rehearsal.late_steps} over the {TICK_MS:g} ms tick")


def _echo_actions(rehearsal: "Rehearsal") -> None:
    from duckboard.model.metadata import JOINT_ORDER

    echo(f"  {'raw action':<16}{'first':>10}{'last':>10}{'min':>10}{'max':>10}")
    for name, column in zip(JOINT_ORDER, rehearsal.actions.T, strict=True):
        figures = (column[0], column[-1], column.min(), column.max())
        echo(f"  {name:<16}" + "".join(f" {figure:9.3f}" for figure in figures))


def echo_verdict(verdict: Verdict, name: str | None = None) -> None:
    kind = "LSTM" if verdict.recurrent else "feed-forward"
    if verdict.synthetic:
        kind = f"synthetic {kind}"
    echo(f"ok: {name or verdict.path}: {kind}, needs onnxruntime {verdict.needs_runtime} or newer")
    echo(f"  digest:   {verdict.digest}")
    if verdict.side_files:
        echo(f"  weights:  {', '.join(verdict.side_files)}")
    if provenance := str(verdict.declared.provenance):
        echo_folded("  from:     ", provenance)
    if verdict.step_ms is not None:
        echo(f"  speed:    {spell_step(verdict.step_ms)}")
    for warning in verdict.warnings:
        echo_folded("  warning:  ", warning)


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

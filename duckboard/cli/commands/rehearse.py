from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from duckboard.cli.options import PATH, json_option
from duckboard.cli.output import echo, echo_json
from duckboard.cli.verdicts import echo_verdict
from duckboard.errors import Fault

if TYPE_CHECKING:
    from duckboard.replay.rehearsal import Rehearsal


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
def command(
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
    from duckboard.cli.comparison import echo_comparison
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
        echo_verdict(verdict)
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

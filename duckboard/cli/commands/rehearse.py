from pathlib import Path
from typing import TYPE_CHECKING

import click

from duckboard.cli.options import PATH, json_option
from duckboard.cli.output import echo, echo_json
from duckboard.cli.verdicts import echo_verdict
from duckboard.policy.errors import StepFault

if TYPE_CHECKING:
    from duckboard.policy.rehearsal import Rehearsal


@click.command()
@click.argument("policy", type=PATH)
@click.argument("trace", type=PATH, required=False)
@json_option
def command(policy: Path, trace: Path | None, as_json: bool) -> None:
    """Show what a policy does over many steps, and how fast. Nothing moves.

    TRACE is a JSON list of {"obs": [61 numbers], "reset": false}. Without one, the policy sees a
    robot that stands still at its home pose.
    """
    from duckboard.policy.gate import Gate

    with Gate() as gate:
        runtime = gate.runtime()
        verdict = gate.validate(policy, run=True)

    # Only now is it known that numpy and onnxruntime import.
    from duckboard.policy.network import open_network
    from duckboard.policy.rehearsal import replay, replay_standing
    from duckboard.policy.trace import read_trace

    network = open_network(verdict)
    try:
        rehearsal = replay(network, read_trace(trace)) if trace else replay_standing(network)
    except StepFault as fault:
        fault.path = fault.path or trace  # it names no model where the observation is at fault
        raise
    if as_json:
        echo_json(
            {
                "ok": True,
                **verdict.to_json(),
                "runtime": runtime,
                "trace": trace,
                "steps": len(rehearsal.actions),
                "latency_ms": rehearsal.latency_ms,
                "over_20_ms": rehearsal.late_steps,
                "actions": rehearsal.actions.tolist(),
            }
        )
    else:
        echo_verdict(verdict)
        _echo_rehearsal(rehearsal, str(trace or "a standing pose"), runtime)


def _echo_rehearsal(rehearsal: "Rehearsal", source: str, runtime: str) -> None:
    from duckboard.policy.rehearsal import TICK_MS
    from duckboard.policy.training import JOINT_ORDER

    latency = "  ".join(f"{name} {value:.3f}" for name, value in rehearsal.latency_ms.items())
    echo(f"{len(rehearsal.actions)} steps of {source}, on this machine with onnxruntime {runtime}")
    echo(f"  step, ms: {latency}; {rehearsal.late_steps} over the {TICK_MS:g} ms tick")
    echo(f"  {'raw action':<16}{'first':>10}{'last':>10}{'min':>10}{'max':>10}")
    for name, column in zip(JOINT_ORDER, rehearsal.actions.T, strict=True):
        figures = (column[0], column[-1], column.min(), column.max())
        echo(f"  {name:<16}" + "".join(f" {figure:9.3f}" for figure in figures))

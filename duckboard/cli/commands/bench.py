from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from duckboard.cli.options import config_option, json_option, policy_dir_option, socket_option
from duckboard.cli.output import echo, echo_json

_PERCENTILES = f"{'p50':>9}{'p95':>9}{'p99':>9}{'max':>9}"


@click.command()
@click.option("--compare", is_flag=True, help="Also time 2 and 4 threads, and the other levels.")
@click.option("--slot", help="Time this slot alone.")
@click.option(
    "--steps",
    type=click.IntRange(2, 30_000),
    default=200,
    show_default=True,
    help="For each network and setting, one a period.",
)
@socket_option
@config_option
@policy_dir_option
@json_option
@click.pass_context
def command(ctx: click.Context, /, as_json: bool, **options: Any) -> None:
    """Measure how much of the tick is left on this board. Refused while the robot moves.

    It times the policies that the daemon runs; with no daemon, or with --config or --policy-dir,
    those that an agent would start with.
    """
    from duckboard.policy.gate import Gate
    from duckboard.replay.bench_run import BenchOptions, run_bench

    with Gate() as gate:
        result = run_bench(
            BenchOptions(**options), gate, lambda step: echo(f"... {step}", err=True)
        )
    if as_json:
        echo_json(result)
    else:
        _echo_result(result)
    ctx.exit(0 if result["ok"] else 1)


def _echo_result(result: Mapping[str, Any]) -> None:
    budget = result["budget"]
    echo(
        f"{result['verdict']}: {budget['left_ms']:.1f} of {budget['period_ms']:.3g} ms are left, "
        f"after {budget['step_ms']:.2f} for the slowest step, {budget['jitter_ms']:.2f} of jitter"
    )
    echo(f"(each its p99), and {budget['bus_ms']:g} set aside for the bus, which is not measured")
    heat = f", {result['cpu_temp_c']:.0f} C" if result["cpu_temp_c"] is not None else ""
    if (result["cpu_throttle"] or {}).get("level"):
        heat += ", throttled"
    echo(f"{result['machine']}, {result['cores']} cores{heat}, onnxruntime {result['runtime']}")
    echo()
    echo(f"{'a step, ms':<22}{_PERCENTILES}  of {result['steps']} at {result['hz']:g} Hz")
    for slot in result["slots"]:
        echo(f"{_row(slot['slot'], slot['latency_ms'])}  {Path(slot['path']).name}")
    echo("jitter, ms")
    if loop := result["jitter_ms"]["daemon"]:
        echo(_row("the daemon's loop", loop))
    echo(f"{_row('waking up here', result['jitter_ms']['bench'])}  at normal priority")
    if result["compare"]:
        _echo_comparison(result["compare"])
    for slot, error in result["errors"].items():
        echo(f"error: {slot} was not timed: {error['path']}: {error['message']}")
    if result["verdict"] != "ok":
        # A network that is slow is slow at every step. A long tail is another program's doing.
        usual_ms = max(slot["latency_ms"]["p50"] for slot in result["slots"])
        if 2 * usual_ms > budget["step_ms"] + budget["jitter_ms"]:
            echo("fix: use a smaller network, or cool a throttled board")
        else:
            echo("fix: the usual step is fast, so see what else uses the CPU: duckboard doctor")


def _echo_comparison(comparison: Mapping[str, Any]) -> None:
    echo()
    echo(f"{comparison['slot'] + ', ms':<22}{_PERCENTILES}{'CPU':>7}{'differs':>8}")
    for row in comparison["settings"]:
        name = f"{row['threads']} thread{'s' if row['threads'] > 1 else ''}, {row['level']}"
        note = "".join(f" {trait}" for trait in ("pinned", "faster") if row[trait])
        extras = f" {row['cpu_ms']:6.2f} {row['max_action_difference']:7.1g}"
        echo(_row(name, row["latency_ms"]) + extras + note)
    if comparison["confirmed"]:
        echo("the pinned settings are confirmed: no other is clearly faster here")
    else:
        echo("the pinned settings are refuted: another is clearly faster here; weigh its CPU")


def _row(name: str, figures: Mapping[str, float]) -> str:
    return f"  {name:<20}" + "".join(f" {value:8.3f}" for value in figures.values())

import click

from duckboard.cli.options import json_option
from duckboard.cli.output import echo, echo_json
from tools.scaling.growth import measure_growth
from tools.scaling.inputs import USUAL


@click.command()
@click.argument("works", nargs=-1, type=click.Choice(list(USUAL), case_sensitive=False))
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
@json_option
def command(works: tuple[str, ...], rounds: int, as_json: bool) -> None:
    """Measure how CPU time and memory grow at ten times the usual input. Needs Linux.

    Exits 1 where either grows faster than the input, beyond a fifth for noise.
    """
    rows = []
    for work in works or USUAL:
        rows.append(row := measure_growth(work, rounds))
        if not as_json:
            cpu = f"{1000 * row.cpu_s[0]:,.0f} to {1000 * row.cpu_s[1]:,.0f} ms"
            memory = f"{row.memory_mb[0]:.1f} to {row.memory_mb[1]:.1f} MB"
            echo(
                f"10 x {USUAL[work]}: CPU {row.cpu_ratio:.1f} x ({cpu}), "
                f"memory {row.memory_ratio:.1f} x ({memory}){'' if row.linear else ', TOO FAST'}"
            )
    linear = all(row.linear for row in rows)
    if as_json:
        ratios = [{"cpu_ratio": row.cpu_ratio, "memory_ratio": row.memory_ratio} for row in rows]
        echo_json({"ok": linear, "rows": [vars(a) | b for a, b in zip(rows, ratios, strict=True)]})
    raise SystemExit(0 if linear else 1)

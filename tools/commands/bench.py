import compileall
import os
import platform
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import duckboard
from duckboard.cli.options import PATH, json_option
from duckboard.cli.output import echo, echo_json
from duckboard.model.file import read_model
from duckboard.policy.gate import Gate
from tools.bench.bus import measure_gap, measure_pressure
from tools.bench.costs import Samples, measure_costs
from tools.bench.fit import measure_fit
from tools.bench.growth.rows import measure_growth
from tools.bench.instructions import measure_fit_instructions, measure_instructions, measure_waits
from tools.bench.robot import write_robot
from tools.bench.rows import Row, table
from tools.bench.size import measure_size
from tools.bench.stress import measure_stress
from tools.bench.trial import measure_trial

USUAL = ("costs", "stress", "bus", "pressure", "trial", "fit", "instructions", "waits", "size")
PARTS = (*USUAL, "growth", "fit-instructions")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--policy", type=PATH, help="By default, a synthetic one of a trained policy's size.")
@click.option(
    "--seconds",
    type=click.IntRange(2, 86_400),
    default=100,
    show_default=True,
    help="How long the stress lasts, at 10 swaps a second. The other timed parts follow it.",
)
@click.option(
    "--rounds",
    type=click.IntRange(1, 100),
    default=3,
    show_default=True,
    help="How often the costs, the bus, the trial and growth are sampled.",
)
@json_option
def command(
    parts: tuple[str, ...], policy: Path | None, seconds: int, rounds: int, as_json: bool
) -> None:
    """Measure the agent beside a bare loop. It takes about 8 minutes, on an idle machine.

    `growth` and `fit-instructions` run only when they are named.
    """
    # An installed agent has its bytecode, as the floor's libraries do. A checkout may have none.
    compileall.compile_dir(Path(duckboard.__file__).parent, quiet=1)
    with Gate() as gate:
        runtime = gate.runtime()
        model = read_model(gate.validate(policy, run=True).path).content if policy else None
    rows: list[Row] = []
    usual: Samples = defaultdict(list)
    for part in (part for part in PARTS if part in (parts or USUAL)):
        with TemporaryDirectory(prefix="duck") as scratch:
            write_robot(folder := Path(scratch), model)
            if part == "costs":
                rows, usual = measure_costs(folder, rounds, window_s=max(1, seconds / 25))
            elif part == "stress":
                rows += measure_stress(folder, seconds, usual)
            elif part == "bus":
                rows += measure_gap(folder, rounds, window_s=max(1, seconds / 25))
            elif part == "pressure":
                rows += measure_pressure(folder, max(2, seconds / 4))
            elif part == "growth":
                rows += measure_growth(rounds)
            elif part == "waits":
                rows += measure_waits(folder, policy)
            elif part == "fit":
                rows += measure_fit(folder)
            elif part == "fit-instructions":
                rows += measure_fit_instructions(folder)
            elif part == "trial":
                rows += measure_trial(folder, policy, rounds)
            else:
                rows += measure_size() if part == "size" else measure_instructions(folder)
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    setting = f"{machine}, onnxruntime {runtime}, {policy.name if policy else 'synthetic policy'}"
    if as_json:
        echo_json({"setting": setting, "rows": [row.to_json() for row in rows]})
    else:
        for line in (setting, "", *table(rows)):
            echo(line)

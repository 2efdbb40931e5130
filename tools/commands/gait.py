import json
import time
from pathlib import Path
from random import Random

import click

from duckboard.bodies.twin.physics import Twin
from duckboard.cli.output import echo
from duckboard.policy import practice
from tools.gait.course import cost, draw_course
from tools.gait.knobs import gait_of, knobs_of
from tools.gait.search import Search


@click.command()
@click.option("--generations", type=click.IntRange(1), default=120, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default=Path(practice.__file__).with_name(practice.NUMBERS_FILE),
    help="By default, the numbers that the project ships.",
)
def command(generations: int, seed: int, output: Path) -> None:
    """Tune the practice gait further on the twin. It takes some minutes, on one core."""
    twin, random = Twin(), Random(seed)
    search = Search(knobs_of(practice.Gait.stored()), spread=0.2, population=20, seed=seed)
    for generation in range(1, generations + 1):
        course = draw_course(random)
        costs = [cost(gait_of(knobs), course, twin) for knobs in search.ask()]
        search.tell(costs)
        if generation % 5 == 0 or generation == generations:
            gait = gait_of(search.mean)
            rows = ",\n".join(
                f'    "{term}": {json.dumps(row)}' for term, row in gait.terms.items()
            )
            output.write_text(
                f'{{\n  "stride_hz": {gait.stride_hz},\n  "terms": {{\n{rows}\n  }}\n}}\n'
            )
            middle, spent = sorted(costs)[len(costs) // 2], time.process_time()
            echo(
                f"generation {generation}: median cost {middle:.1f}, after {spent:.0f} CPU-seconds"
            )

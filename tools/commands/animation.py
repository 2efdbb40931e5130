from pathlib import Path

import click

from duckboard.cli.output import echo
from duckboard.pages.animation import animate
from duckboard.policy.practice import Gait
from tools.gait.course import film

_STROLL = (
    ((0.0, 0.0, 0.0), 15),
    ((0.3, 0.0, 0.0), 150),
    ((0.3, 0.0, 1.0), 75),
    ((0.3, 0.0, -1.0), 75),
    ((0.0, 0.0, 0.0), 35),
)


@click.command()
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path), default="docs/walk.svg")
def command(output: Path) -> None:
    """Draw the README's animation: the practice gait on the twin."""
    output.write_text(
        animate(film(Gait.stored(), _STROLL), "the practice gait, on the twin") + "\n"
    )
    echo(f"{output}: {output.stat().st_size // 1000} kB")

from pathlib import Path

import click

from duckboard.cli.output import echo
from duckboard.pages.animation import animate
from tools.gait.film import film

_STROLL = (
    ((0.0, 0.0, 0.0), 15),
    ((0.4, 0.0, 0.0), 125),
    ((0.0, 0.3, 0.0), 85),
    ((0.3, 0.0, -1.0), 60),
    ((0.0, 0.0, 1.0), 60),
    ((-0.3, 0.0, 0.0), 60),
    ((0.0, 0.0, 0.0), 35),
)


@click.command()
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path), default="docs/walk.svg")
def command(output: Path) -> None:
    """Draw the README's animation: the practice gait on the twin."""
    output.write_text(animate(film(_STROLL), "the practice gait, on the twin") + "\n")
    echo(f"{output}: {output.stat().st_size // 1000} kB")

from pathlib import Path

import click

from duckboard.cli.output import echo
from duckboard.files import write_atomically
from tools.image.build import cached_image


@click.command()
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    default="dist",
    show_default=True,
    help="The folder to write to.",
)
def command(out: Path) -> None:
    """Build one OCI archive for linux/arm64 and linux/amd64, and print its path."""
    out.mkdir(parents=True, exist_ok=True)
    built = cached_image()
    write_atomically(out / built.name, built.read_bytes())
    echo(out / built.name)

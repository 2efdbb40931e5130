import tempfile
from pathlib import Path

import click


@click.command()
def command() -> None:
    """Take a short tour on synthetic policies and a fake body. Needs no file, robot or root."""
    from duckboard.cli.demo import tour

    with tempfile.TemporaryDirectory(prefix="duckboard-") as folder:
        tour(Path(folder))

import tempfile
from pathlib import Path

import click


@click.command()
@click.option(
    "--html",
    "page",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Where the trial's page goes.  [default: a new temporary file]",
)
def command(page: Path | None) -> None:
    """Take a short tour on the twin, with the practice gait. Needs no file, robot or root."""
    from duckboard.cli.driving.tour import tour

    if page and not page.parent.is_dir():
        raise click.BadParameter(f"there is no folder {page.parent}", param_hint="--html")
    with tempfile.TemporaryDirectory(prefix="duckboard-") as folder:
        tour(Path(folder), page)

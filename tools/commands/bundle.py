from pathlib import Path

import click
from packaging.version import InvalidVersion, Version

from duckboard import __version__
from duckboard.cli.output import echo
from duckboard.files import write_atomically
from tools.bundle.build import cached_bundle
from tools.bundle.layout import MACHINES


def _check_version(_ctx: click.Context, _parameter: click.Parameter, version: str) -> str:
    try:
        return str(Version(version))
    except InvalidVersion:
        raise click.BadParameter(f"expected a version such as 1.2.0, found {version!r}") from None


@click.command()
@click.option("--arch", type=click.Choice(list(MACHINES)), default="arm64", show_default=True)
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    default="dist",
    show_default=True,
    help="The folder to write to.",
)
@click.option(
    "--version",
    default=__version__,
    show_default=True,
    callback=_check_version,
    help="The version to stamp on it.",
)
def command(arch: str, out: Path, version: str) -> None:
    """Build the archive that runs on a board with no Python, and print its path."""
    out.mkdir(parents=True, exist_ok=True)
    built = cached_bundle(arch, version)
    write_atomically(out / built.name, built.read_bytes())
    echo(out / built.name)

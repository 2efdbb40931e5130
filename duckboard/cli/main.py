"""The `duckboard` command."""

import click

from duckboard import __version__
from duckboard.cli.group import CommandPackage


@click.group(cls=CommandPackage, package="duckboard.cli.commands")
@click.version_option(__version__, message="duckboard %(version)s")
def main() -> None:
    """Run ONNX walking policies on a Microduck, and learn why when it cannot walk.

    Exit codes: 0 fine, 1 a fault in a file, config or robot, 2 usage, 3 a fault in the
    installation.
    """

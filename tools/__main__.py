import click

from duckboard.cli.group import CommandPackage


@click.group(cls=CommandPackage, package="tools.commands")
def main() -> None:
    """Build, emulate and measure duckboard on a workstation."""


main(prog_name="python -m tools")

import pkgutil

import click

from duckboard.cli.group import LazyGroup
from tools import commands

_NAMES = [module.name for module in pkgutil.iter_modules(commands.__path__)]


@click.group(cls=LazyGroup, places={name: f"tools.commands.{name}:command" for name in _NAMES})
def main() -> None:
    """Build, emulate and measure duckboard on a workstation."""


if __name__ == "__main__":
    main(prog_name="python -m tools")

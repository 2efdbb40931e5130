import pkgutil

import click

from duckboard.cli.group import LazyGroup
from tools import commands

_NAMES = [module.name for module in pkgutil.iter_modules(commands.__path__)]
_PLACES = {name: f"tools.commands.{name}:command" for name in sorted(_NAMES)}


@click.group(cls=LazyGroup, sections={"Commands": _PLACES})
def main() -> None:
    """Build, emulate and measure duckboard on a workstation."""


if __name__ == "__main__":
    main(prog_name="python -m tools")

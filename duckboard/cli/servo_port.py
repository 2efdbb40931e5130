"""What the commands that open the servo port have in common."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from duckboard import paths
from duckboard.cli.options import PATH, config_option

if TYPE_CHECKING:
    from duckboard.config.settings import Settings

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
state_dir_option = click.option(
    "--state-dir",
    type=PATH,
    default=paths.STATE_DIR,
    show_default=True,
    help="The agent's own folder, which has the calibration and the last self-test.",
)


def port_options(function: Callable[..., None]) -> Callable[..., None]:
    port = click.option("--port", help="The serial port, instead of `port` under [bus].")
    return config_option(port(function))


def bus_settings(config_file: Path | None, port: str | None) -> "Settings":
    from duckboard.config.layers import read_config

    # A config that cannot be read might be the one that marks other servos.
    if config_file and not config_file.exists():
        raise click.BadParameter(f"{str(config_file)!r} does not exist", param_hint="--config")
    config = read_config(config_file)
    if config.upper_fault:
        raise config.upper_fault
    config.require_stock_bus()
    settings = config.settings
    return settings if port is None else replace(settings, bus=replace(settings.bus, port=port))

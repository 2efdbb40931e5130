"""What the commands that open the servo port have in common."""

import errno
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource
from msgspec.structs import replace

from duckboard import paths, robot
from duckboard.bodies.bus.holders import is_pseudo_terminal
from duckboard.cli.asking import REACHED_AS
from duckboard.cli.options import PATH, config_option, host_option
from duckboard.cli.output import echo_warning
from duckboard.errors import Fault
from duckboard.servos.findings import Places

if TYPE_CHECKING:
    from duckboard.config.settings import Settings
    from duckboard.recording.vetbook import EventKind

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


class Joint(click.ParamType[int]):
    """A joint's name, or its servo's id."""

    name = "joint"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> int:
        wanted = value.strip().lower().replace("-", "_")
        for joint, servo_id in enumerate(robot.SERVO_IDS):
            if wanted in (robot.JOINT_NAMES[joint], str(servo_id)):
                return int(servo_id)
        self.fail(f"{value!r} is none of {', '.join(robot.JOINT_NAMES)}, or their ids", param, ctx)


def bench_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets `places` and `settings`. A command in its fault's advice keeps them."""

    @host_option
    @config_option
    @click.option("--port", help="The serial port, instead of `port` under [bus].")
    @click.option(
        "--state-dir",
        type=PATH,
        default=paths.STATE_DIR,
        show_default=True,
        help="The agent's own folder, which has the calibration and the last self-test.",
    )
    @functools.wraps(command)
    def at_the_bench(
        host: str | None,
        config_file: Path | None,
        port: str | None,
        state_dir: Path,
        **options: Any,
    ) -> None:
        named = click.get_current_context().get_parameter_source("host")
        # A port or a config of this machine outranks DUCKBOARD_HOST.
        if host and (named is ParameterSource.COMMANDLINE or not (port or config_file)):
            from duckboard.cli.servos import remote

            sys.exit(remote.run(host, state_dir, options["yes"], options.get("as_json", False)))
        places = Places(config_file, state_dir, port, os.environ.get(REACHED_AS))
        try:
            settings = _bus_settings(config_file, port)
            source = click.get_current_context().get_parameter_source("state_dir")
            # Practice on an emulated bus must not change a real robot's calibration or self-test.
            # A robot that is reached with --host, on the bus of its own config, is no practice.
            own_bus = places.host and not (port or config_file)
            practice = is_pseudo_terminal(settings.bus.port) and not own_bus
            if source is ParameterSource.DEFAULT and practice:
                places = replace(places, state_dir=Path(settings.bus.port).parent)
            command(places=places, settings=settings, **options)
        except Fault as fault:
            raise places.complete_fault(fault) from None

    return at_the_bench


def require_writable(state_dir: Path) -> None:
    """Before work whose result could not be stored."""
    nearest = next(each for each in (state_dir, *state_dir.absolute().parents) if each.exists())
    if not os.access(nearest, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), state_dir)


def note_in_vetbook(places: Places, settings: "Settings", kind: "EventKind", text: str) -> None:
    from duckboard.recording.vetbook import record_event

    real_servos = not is_pseudo_terminal(settings.bus.port)
    if warning := record_event(places.state_dir, real_servos, kind, text):
        echo_warning(warning, err=True)


def _bus_settings(config_file: Path | None, port: str | None) -> "Settings":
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

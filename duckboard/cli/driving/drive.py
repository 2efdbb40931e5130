import contextlib
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from duckboard.cli.driving.keyboard import Keyboard, raw_keyboard
from duckboard.cli.driving.steering import KEYS, TWIN_KEYS, Steering
from duckboard.cli.options import Connect, robot_option
from duckboard.cli.output import echo
from duckboard.errors import Fault

if TYPE_CHECKING:
    from duckboard.client.robot import Robot
    from duckboard.protocol.state import State

_HZ = 25
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)
_ENDING_KEYS = {"\x03", "\x04", "\x1a", "\x1c"}  # Ctrl-C, -D, -Z and -\


@click.command(epilog=f"\b\n{KEYS}")
@click.argument("policy", required=False)
@click.option("--twin", is_flag=True, help="Walk a simulated duck instead. Needs no daemon.")
@robot_option
def command(policy: str | None, twin: bool, connect: Connect) -> None:
    """Drive the robot from the keyboard. The space bar disables it.

    The twin walks with POLICY, which is a file, a folder with one policy, a URL or a Hub name.
    Without one it walks with the practice gait.
    """
    source = click.get_current_context().get_parameter_source
    if twin and ParameterSource.COMMANDLINE in (source("socket_path"), source("host")):
        raise click.UsageError("--twin starts a duck of its own: leave out --socket and --host")
    if policy is not None and not twin:
        raise click.UsageError("POLICY is for --twin; a robot takes one by `duckboard load walk`")
    if not Keyboard.is_present():
        raise click.UsageError("drive needs a terminal; over SSH, use `ssh -t`")
    if twin:
        _drive_twin(policy)
    else:
        _drive_robot(connect)


def _drive_robot(connect: Connect) -> None:
    signals = _note_signals()
    with connect() as robot:
        for line in KEYS.splitlines():
            echo(line)
        steering = Steering(robot)
        with raw_keyboard() as keyboard:
            try:
                calmly = _steer(robot, steering, keyboard, signals)
            except Exception:
                with contextlib.suppress(Fault):
                    steering.disable()
                raise
            if calmly:
                steering.stop()
                keyboard.show("", "stopped; an enabled policy balances until `duckboard disable`")
            else:
                # Nobody is at the space bar any more, and a bad policy ignores a stop.
                keyboard.show("", steering.disable())


def _drive_twin(policy: str | None) -> None:
    from duckboard.cli.driving.twin_drive import TwinView, enabled_twin

    with enabled_twin(policy) as robot:
        signals = _note_signals()
        for line in TWIN_KEYS.splitlines():
            echo(line)
        with raw_keyboard() as keyboard:
            _steer(robot, Steering(robot), keyboard, signals, TwinView().draw)


def _note_signals() -> list[int]:
    """Noted and not raised, so that a second signal cannot break into the stop."""
    signals: list[int] = []
    for number in _ENDING_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    return signals


def _steer(
    robot: "Robot",
    steering: Steering,
    keyboard: Keyboard,
    signals: list[int],
    draw: Callable[["State"], list[str]] = lambda _: [],
) -> bool:
    """Whether it was `q` alone that ended it."""
    for state in robot.states(_HZ):
        keys = keyboard.keys()
        if keys is None or signals or _ENDING_KEYS.intersection(keys):
            break
        if "q" in keys:
            return " " not in keys
        news = steering.obey(keys, time.monotonic())
        keyboard.show(steering.status(state), news, draw(state))
    return False

import contextlib
import signal
import time
from typing import TYPE_CHECKING

import click

from duckboard.cli.keyboard import Keyboard, raw_keyboard
from duckboard.cli.options import Connect, robot_option
from duckboard.cli.output import echo
from duckboard.cli.steering import KEYS, Steering
from duckboard.errors import Fault

if TYPE_CHECKING:
    from duckboard.client.robot import Robot

_HZ = 25
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)
_ENDING_KEYS = {"\x03", "\x04", "\x1a", "\x1c"}  # Ctrl-C, -D, -Z and -\


@click.command(epilog=f"\b\n{KEYS}")
@robot_option
def command(connect: Connect) -> None:
    """Drive the robot from the keyboard. The space bar disables it."""
    if not Keyboard.is_present():
        raise click.UsageError("drive needs a terminal; over SSH, use `ssh -t`")
    # Noted and not raised, so that a second signal cannot break into the stop.
    signals: list[int] = []
    for number in _ENDING_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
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


def _steer(robot: "Robot", steering: Steering, keyboard: Keyboard, signals: list[int]) -> bool:
    """Whether it was `q` alone that ended it."""
    for state in robot.states(_HZ):
        keys = keyboard.keys()
        if keys is None or signals or _ENDING_KEYS.intersection(keys):
            break
        if "q" in keys:
            return " " not in keys
        news = steering.obey(keys, time.monotonic())
        keyboard.show(steering.status(state), news)
    return False

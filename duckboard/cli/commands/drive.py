import contextlib
import signal
import time
from pathlib import Path

import click

from duckboard.cli.keyboard import Keyboard, raw_keyboard
from duckboard.cli.options import socket_option
from duckboard.cli.output import echo
from duckboard.cli.steering import KEYS, Steering
from duckboard.errors import Fault
from duckboard.protocol.client import Client

_HZ = 25
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)
_ENDING_KEYS = {"\x03", "\x04", "\x1a", "\x1c"}  # Ctrl-C, -D, -Z and -\


@click.command(epilog=f"\b\n{KEYS}")
@socket_option
def command(socket_path: Path) -> None:
    """Drive the robot from the keyboard. The space bar disables it."""
    if not Keyboard.is_present():
        raise click.UsageError("drive needs a terminal; over SSH, use `ssh -t`")
    # Noted and not raised, so that a second signal cannot break into the stop.
    signals: list[int] = []
    for number in _ENDING_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    with Client(socket_path) as client:
        for line in KEYS.splitlines():
            echo(line)
        steering = Steering(client)
        with raw_keyboard() as keyboard:
            try:
                calmly = _steer(client, steering, keyboard, signals)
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


def _steer(client: Client, steering: Steering, keyboard: Keyboard, signals: list[int]) -> bool:
    """Whether it was `q` alone that ended it."""
    for state in client.states(_HZ):
        keys = keyboard.keys()
        if keys is None or signals or _ENDING_KEYS.intersection(keys):
            break
        if "q" in keys:
            return " " not in keys
        news = steering.obey(keys, time.monotonic())
        keyboard.show(steering.status(state), news)
    return False

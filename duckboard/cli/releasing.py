"""What `release` and `service` share: their options, and outliving the terminal."""

import contextlib
import functools
import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from duckboard.cli.options import json_option, root_option, socket_option
from duckboard.cli.output import echo
from duckboard.paths import Root
from duckboard.release.machine import Machine, Timeouts
from duckboard.release.systemd import Systemd

_DEFAULT = Timeouts()
_Command = Callable[..., None]

downgrade_option = click.option(
    "--allow-downgrade", is_flag=True, help="Accept a version older than the one in use."
)


class _Seconds(click.IntRange):
    name = "seconds"


def _seconds_option(name: str, default: float, meaning: str) -> Callable[[_Command], _Command]:
    return click.option(
        name, type=_Seconds(0, 3600), default=int(default), show_default=True, help=meaning
    )


def with_machine(function: _Command) -> _Command:
    """Give a command its `machine`, and `as_json`."""

    @_seconds_option("--wait", _DEFAULT.safe_s, "How long to wait for a moving robot to stop.")
    @_seconds_option("--start-timeout", _DEFAULT.start_s, "How long the agent may take to be up.")
    @_seconds_option("--watch", _DEFAULT.watch_s, "How long an update must then stay healthy.")
    @root_option
    @socket_option
    @json_option
    @functools.wraps(function)
    def command(
        root: Root, socket_path: Path, wait: int, start_timeout: int, watch: int, **options: Any
    ) -> None:
        # An update must reach its verdict even if the SSH connection drops.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.umask(0o022)
        systemd = Systemd() if root.folder is None and Systemd.is_running() else None
        timeouts = Timeouts(safe_s=wait, start_s=start_timeout, watch_s=watch)
        function(Machine(root, systemd, socket_path, timeouts, _progress), **options)

    return command


def _progress(step: str) -> None:
    with contextlib.suppress(OSError):
        echo(f"... {step}", err=True)

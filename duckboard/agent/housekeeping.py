"""What must happen regularly, but never on the tick: systemd, the log, the recorder, power-off."""

import contextlib
import logging
import os
import re
import shlex
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from duckboard.agent.health import health
from duckboard.agent.loader import Loader
from duckboard.agent.recorder import Recorder
from duckboard.agent.tick import Loop
from duckboard.text import printable

log = logging.getLogger(__name__)
PERIOD_S = 0.25
POWEROFF_VARIABLE = "DUCKBOARD_POWEROFF_COMMAND"


class Housekeeping:
    def __init__(self, loop: Loop, loader: Loader, recorder: Recorder) -> None:
        self._loop, self._loader, self._recorder = loop, loader, recorder
        self._ticks = 0
        self._logged = ""
        self._shut_down = False
        self._errands = ThreadPoolExecutor(1, "poweroff")

    def __call__(self) -> None:
        ticks = self._loop.ring.count
        if ticks > self._ticks:
            notify_systemd("WATCHDOG=1" if self._ticks else "READY=1\nWATCHDOG=1")
            self._ticks = ticks
        self._tell_health()
        self._recorder.watch()
        shut_down = self._loop.controller.shut_down
        if shut_down and not self._shut_down:
            self._errands.submit(self._power_off)
        self._shut_down = shut_down

    def close(self) -> None:
        self._errands.shutdown()

    def _tell_health(self) -> None:
        report = health(self._loop, self._loader)
        line = printable(report.summary)
        # A count that climbs is the same news.
        if (news := re.sub(r"[\d.]+ (ms|Hz|reads|equal)", "", line)) != self._logged:
            self._logged = news
            loading = self._loop.controller.motions is None
            log.log(logging.INFO if report.healthy or loading else logging.WARNING, "%s", line)
            notify_systemd(f"STATUS={line[:300]}")

    def _power_off(self) -> None:
        if not self._loop.motors.real:
            log.warning("the battery is empty: torque is off; only the bus body powers off")
            return
        log.warning("the battery is empty: torque is off, and the board powers off")
        try:
            command = shlex.split(os.environ.get(POWEROFF_VARIABLE) or "systemctl poweroff")
            subprocess.run(command, check=True, timeout=60)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            log.error("the board could not be powered off; remove the battery: %s", error)


def notify_systemd(message: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.sendto(message.encode(), socket.MSG_DONTWAIT, re.sub("^@", "\0", address))

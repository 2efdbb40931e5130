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
from duckboard.agent.loop.motors import Motors
from duckboard.agent.loop.recorder import Recorder
from duckboard.agent.loop.tick import Loop
from duckboard.agent.policies.manager import Manager
from duckboard.control.phases import PhaseEvent
from duckboard.text import printable

log = logging.getLogger(__name__)
PERIOD_S = 0.25
_MOST_ROUNDS_FOR_TORQUE = 4
POWEROFF_VARIABLE = "DUCKBOARD_POWEROFF_COMMAND"


class Housekeeping:
    def __init__(self, loop: Loop, manager: Manager, recorder: Recorder) -> None:
        self._loop, self._manager, self._recorder = loop, manager, recorder
        self._ticks = 0
        self._logged: object = None
        self._powered_off = False
        self._rounds_waited = 0
        self._errands = ThreadPoolExecutor(1, "poweroff")

    def __call__(self) -> None:
        ticks = self._loop.ring.count
        if ticks > self._ticks:
            notify_systemd("WATCHDOG=1" if self._ticks else "READY=1\nWATCHDOG=1")
            self._ticks = ticks
        self._tell_health()
        self._recorder.watch()
        self._loop.odometer.keep_up()
        self._mind_power()

    def close(self) -> None:
        self._errands.shutdown()

    def _tell_health(self) -> None:
        report = health(self._loop, self._manager)
        line = printable(report.summary)
        # A count that climbs is the same news, so the codes decide.
        reasons = (*report.reasons, *report.warnings)
        news = [reason.code for reason in reasons], report.bus.missing
        if news != self._logged:
            self._logged = news
            loading = self._loop.controller.motions is None
            log.log(logging.INFO if report.healthy or loading else logging.WARNING, "%s", line)
            for warning in report.warnings:
                log.warning("%s", warning.text)
            notify_systemd(f"STATUS={line[:300]}")

    def _mind_power(self) -> None:
        cause = self._loop.controller.shut_down
        if not cause:
            self._powered_off, self._rounds_waited = False, 0
        elif not self._powered_off:
            # Servos keep their torque with the board off, so they get a second to confirm.
            self._rounds_waited += 1
            limp = self._loop.motors.torque_on is False
            if limp or self._rounds_waited > _MOST_ROUNDS_FOR_TORQUE:
                self._powered_off = True
                self._errands.submit(self._power_off, cause, limp)

    def _power_off(self, cause: PhaseEvent, limp: bool) -> None:
        why = (
            "the battery is empty"
            if cause is PhaseEvent.BATTERY_EMPTY
            else "a shutdown was asked for"
        )
        why += ": torque is off" if limp else ": torque may still be on"
        if not (command := poweroff_command(self._loop.motors)):
            log.warning("%s; this machine stays on, since it is not the robot's board", why)
            return
        log.warning("%s, and the board powers off", why)
        try:
            subprocess.run(shlex.split(command), check=True, timeout=60)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            log.error("the board could not be powered off; remove the battery: %s", error)


def poweroff_command(motors: Motors) -> str | None:
    """None where this machine must stay on."""
    given = os.environ.get(POWEROFF_VARIABLE) if motors.real else None
    return given or ("systemctl poweroff" if motors.on_a_robot else None)


def notify_systemd(message: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.sendto(message.encode(), socket.MSG_DONTWAIT, re.sub("^@", "\0", address))

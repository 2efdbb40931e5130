"""Frees the servo port from whichever daemon has it, and gives it back."""

import contextlib
import time
from collections.abc import Iterator

from duckboard.client.errors import CallFailed, DaemonUnreachable, Refused
from duckboard.client.motion import StillUnderTorque, await_no_torque
from duckboard.client.robot import Robot
from duckboard.release import health
from duckboard.release.errors import Declined
from duckboard.release.machine import Machine
from duckboard.release.sitting import prepare_for_restart
from duckboard.release.units import AGENT, ROBOTD

_LYING_DOWN_S = 30
# robotd does not report its torque. Its rest takes 5 s.
_ROBOTD_RESTS_S = 7


@contextlib.contextmanager
def port_lent(machine: Machine) -> Iterator[None]:
    """Ask, rest the robot and stop its daemon. Whatever happens, that daemon is started again."""
    systemd = machine.systemd
    running = [unit for unit in (AGENT, ROBOTD) if systemd and systemd.is_active(unit)]
    with machine.locked():
        if not (systemd and running):
            yield
            return
        unit = running[0]
        name = unit.removesuffix(".service")
        if not machine.consent(
            f"This needs the servo port, so the robot will lie down and go limp, and {name} will "
            "be stopped until the end. Steady the robot. Go on?"
        ):
            raise Declined(
                f"{name} has the servo port, and was left running",
                expected="consent to rest the robot and stop its daemon",
                found="none",
                fix="answer yes, or give --yes",
            )
        _rest(machine)
        try:
            machine.say(f"stopping {name}")
            systemd.call("stop", unit)
            yield
        finally:
            machine.say(f"starting {name} again")
            systemd.call("start", unit)


def _rest(machine: Machine) -> None:
    if health.snapshot(machine) is None:
        return  # a daemon that does not answer is a reason to test the servos
    health.wait_until_safe(machine)
    try:
        with Robot(machine.socket) as robot:
            if (status := robot.status()) and status.torque is False:
                return
            machine.say("resting the robot")
            if not await_no_torque(robot, robot.rest().reason, first_s=_LYING_DOWN_S):
                time.sleep(_ROBOTD_RESTS_S)
    except (Refused, CallFailed, DaemonUnreachable, StillUnderTorque) as fault:
        machine.say(f"warning: the robot did not come to rest ({fault.found})")
        prepare_for_restart(machine)

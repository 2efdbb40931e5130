"""Frees the servo port from whichever daemon has it, and gives it back."""

import contextlib
import time
from collections.abc import Callable, Iterator

from duckboard.client.errors import CallFailed, DaemonUnreachable, Refused
from duckboard.client.motion import StillUnderTorque, ask_if_safe, await_no_torque
from duckboard.client.robot import Robot
from duckboard.release import health
from duckboard.release.errors import Declined, NotSafe
from duckboard.release.machine import Machine
from duckboard.release.units import AGENT, ROBOTD

_TRIES = 4
_LYING_DOWN_S = 30
# robotd does not report its torque. Its rest takes 5 s.
_ROBOTD_RESTS_S = 7


@contextlib.contextmanager
def port_lent(machine: Machine, called_off: Callable[[], bool]) -> Iterator[None]:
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

        def require_wanted() -> None:
            if called_off():
                raise Declined(
                    f"this was called off, and {name} was left running",
                    expected="a laptop that waits",
                    found="Ctrl-C, or a cut link",
                    fix="run this again",
                )

        _rest(machine, name, require_wanted)
        require_wanted()
        try:
            machine.say(f"stopping {name}")
            systemd.call("stop", unit)
            yield
        finally:
            machine.say(f"starting {name} again")
            systemd.call("start", unit)


def _rest(machine: Machine, name: str, require_wanted: Callable[[], None]) -> None:
    if not _answers(machine, require_wanted):
        # A daemon that does not answer is a reason to test the servos.
        machine.say(f"warning: {name} does not answer, so it cannot rest the robot. Hold it")
        return
    health.wait_until_safe(machine, require_wanted)
    try:
        with Robot(machine.socket) as robot:
            if (status := robot.status()) and status.torque is False:
                return
            require_wanted()
            machine.say("resting the robot")
            _lay_down(machine, robot)
    except (Refused, CallFailed, DaemonUnreachable, StillUnderTorque) as fault:
        raise NotSafe(
            f"the robot did not come to rest, so {name} was left running",
            expected="a robot whose torque is off",
            found=fault.found,
            fix=f"run this again; or hold the robot, run `sudo systemctl stop {name}` on it "
            "first, and start that again afterwards",
        ) from None


def _lay_down(machine: Machine, robot: Robot) -> None:
    try:
        if not await_no_torque(robot, robot.rest().reason, first_s=_LYING_DOWN_S):
            time.sleep(_ROBOTD_RESTS_S)
    except StillUnderTorque:
        # A silent servo can never confirm, and it is what the technician has come to find.
        status = robot.status()
        if not (status and status.torque is None and robot.health().bus.missing):
            raise
        machine.say("warning: some servos do not answer, and may still have torque. Hold the robot")


def _answers(machine: Machine, require_wanted: Callable[[], None]) -> bool:
    """A slow daemon is asked again, and an error is an answer too."""
    for _ in range(_TRIES):
        require_wanted()
        try:
            return ask_if_safe(machine.socket) is not None
        except DaemonUnreachable:
            continue
        except CallFailed:
            return True
    return False

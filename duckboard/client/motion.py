"""Whether the robot may be moving, and whether its torque is off."""

import time
from pathlib import Path

from duckboard.client.errors import CallFailed, DaemonUnreachable, NoDaemon
from duckboard.client.robot import Robot
from duckboard.errors import RobotFault
from duckboard.protocol.answers import SafeToRestart

_CONFIRMATION_S = 5
_TIMEOUT_S = 5


def ask_if_safe(socket: Path) -> SafeToRestart | None:
    """None only where nothing listens. Where a daemon cannot be asked, this raises."""
    try:
        with Robot(socket, timeout_s=_TIMEOUT_S) as robot:
            return robot.safe_to_restart()
    except NoDaemon:
        return None


class RobotMoving(RobotFault):
    code = "robot.moving"


def require_still(socket_path: Path) -> bool:
    """Returns whether a daemon runs. One that cannot be asked may be walking, so that raises."""
    try:
        answer = ask_if_safe(socket_path)
    except (DaemonUnreachable, CallFailed) as fault:
        fault.message = f"cannot tell whether the robot is moving: {fault.message}"
        raise
    if answer is not None and not answer.safe:
        reason = answer.reason or "the robot is moving"
        raise RobotMoving(
            f"refused: {reason}, and a benchmark would take CPU from its loop",
            expected="a robot that is still",
            found=reason,
            fix="stop the robot, or sit it down, and run this again",
        )
    return answer is not None


class StillUnderTorque(RobotFault):
    code = "relax.still_under_torque"


def await_no_torque(robot: Robot, reason: str | None = None, *, first_s: float = 0) -> bool:
    """False for robotd, which does not report its torque. `first_s` is for lying down first."""
    deadline = time.monotonic() + first_s + _CONFIRMATION_S
    while (status := robot.status()) and status.torque is not False:
        if time.monotonic() > deadline:
            raise StillUnderTorque(
                "torque may still be on, and is cut as soon as the servos answer",
                expected="that every servo confirms it",
                found=robot.health().reason or reason or "no confirmation",
                fix="keep holding the robot, and use its power switch",
            )
        time.sleep(0.02)
    return status is not None

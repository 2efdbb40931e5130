"""Waits until the servos confirm that their torque is off."""

import time

from duckboard.client.robot import Robot
from duckboard.errors import RobotFault

TIMEOUT_S = 5


class StillUnderTorque(RobotFault):
    code = "relax.still_under_torque"


def await_no_torque(robot: Robot, reason: str | None = None, *, first_s: float = 0) -> bool:
    """False for robotd, which does not report its torque. `first_s` is for lying down first."""
    deadline = time.monotonic() + first_s + TIMEOUT_S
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

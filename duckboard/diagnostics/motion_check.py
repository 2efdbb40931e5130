"""Whether work that loads the CPU may run now."""

import errno
import os
from pathlib import Path

from duckboard.errors import RobotFault
from duckboard.protocol.client import Client, DaemonUnreachable

_NO_DAEMON = (os.strerror(errno.ENOENT), os.strerror(errno.ECONNREFUSED))


class RobotMoving(RobotFault):
    code = "robot.moving"


def require_still(socket_path: Path) -> bool:
    """Returns whether a daemon runs. One that cannot be asked may be walking, so that raises."""
    try:
        with Client(socket_path) as client:
            answer = client.call("robot.safeToRestart")
    except DaemonUnreachable as fault:
        if fault.found in _NO_DAEMON:
            return False
        fault.message = f"cannot tell whether the robot is moving: {fault.message}"
        raise
    if not answer.get("safe"):
        reason = answer.get("reason") or "the robot is moving"
        raise RobotMoving(
            f"refused: {reason}, and a benchmark would take CPU from its loop",
            expected="a robot that is still",
            found=reason,
            fix="stop the robot, or sit it down, and run this again",
        )
    return True

"""Whether work that loads the CPU may run now."""

from pathlib import Path

from duckboard.client.errors import CallFailed, DaemonUnreachable
from duckboard.client.motion import ask_if_safe
from duckboard.errors import RobotFault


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

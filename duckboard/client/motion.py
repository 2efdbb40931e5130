"""Whether the robot may be moving: the one rule for an update, a benchmark and the like."""

from pathlib import Path

from duckboard.client.errors import NoDaemon
from duckboard.client.robot import Robot
from duckboard.protocol.answers import SafeToRestart

_TIMEOUT_S = 5


def ask_if_safe(socket: Path) -> SafeToRestart | None:
    """None only where nothing listens. Where a daemon cannot be asked, this raises."""
    try:
        with Robot(socket, timeout_s=_TIMEOUT_S) as robot:
            return robot.safe_to_restart()
    except NoDaemon:
        return None

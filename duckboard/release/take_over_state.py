"""Whether a take-over will outlast a reboot, and whether one has been undone unasked."""

import json
from typing import TYPE_CHECKING

from duckboard import paths
from duckboard.errors import Notice
from duckboard.paths import Root
from duckboard.release.history import Event, read_history
from duckboard.release.units import AGENT, Units

if TYPE_CHECKING:
    from duckboard.client.robot import Robot

UNDONE, THIS_BOOT_ONLY = "daemon.take_over_undone", "daemon.take_over_temporary"
_CHOICES = (Event.TOOK_OVER, Event.HANDED_BACK, Event.UNINSTALLED)
# Starting duckboard takes seconds on the board, so a take-over that lasts is ruled out first.
_ASK = (
    f"[ -L /etc/systemd/system/multi-user.target.wants/{AGENT} ] && exit; "
    'printf "\\000"; exec "$0/bin/duckboard" release list --json'
)


def notice_for(robot: "Robot") -> Notice | None:
    """Of the machine that `robot` is on."""
    if robot.tunnel is None:
        return take_over_notice(paths.LIVE)
    done = robot.tunnel.run(["sh", "-c", _ASK, paths.CURRENT_RELEASE.as_posix()])
    listed = done.stdout.partition(b"\0")[2]  # a login script may print first
    found = json.loads(listed).get("take_over") if listed and not done.returncode else None
    return Notice(found["code"], found["text"]) if found else None


def take_over_notice(root: Root) -> Notice | None:
    units = Units(root)
    if units.is_enabled(AGENT):
        if units.is_enabled_for_good(AGENT):
            return None
        text = "the root is read-only, so the take-over lasts only until the next boot"
        return Notice(THIS_BOOT_ONLY, text)
    choices = [entry.event for entry in read_history(root) if entry.event in _CHOICES]
    if choices[-1:] == [Event.TOOK_OVER] and units.has_robotd and not units.robotd_is_masked:
        text = "a reboot on a read-only root, or an OS update, has undone the take-over"
        return Notice(UNDONE, f"{text}: robotd runs the robot")
    return None

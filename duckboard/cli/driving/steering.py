"""From keys to the robot's commands."""

import contextlib
import math
from typing import TYPE_CHECKING

from duckboard.errors import Fault

if TYPE_CHECKING:
    from duckboard.client.robot import Robot
    from duckboard.protocol.state import State

_KEYS = """\
SPACE  disable: the policy stops, and the robot holds its pose
e      enable; it also stands a fallen twin up
w s    forward, back (or the arrows); hold the key down
a d    turn left, right
z c    step left, right
+ -    faster, slower
q      {quit}
Any other key stops the walk."""
KEYS = _KEYS.format(quit="quit, and leave the policy balancing; Ctrl-C also disables")
TWIN_KEYS = _KEYS.format(quit="quit")

# A terminal reports no release, and SSH can die in silence, so only a repeating key keeps the
# robot going. This outlasts the pause before a keyboard's first repeat.
HOLD_S = 0.7
# The last is the edge of what the stock gait was trained on. Under the second it may not step.
_GEARS = (
    {"vx": 0.2, "vy": 0.2, "vyaw": 0.8},
    {"vx": 0.3, "vy": 0.3, "vyaw": 0.9},
    {"vx": 0.4, "vy": 0.3, "vyaw": 1.0},
)
_DIRECTIONS = {
    key: direction
    for keys, direction in {
        ("w", "up"): ("vx", 1),
        ("s", "down"): ("vx", -1),
        ("a", "left"): ("vyaw", 1),
        ("d", "right"): ("vyaw", -1),
        ("z",): ("vy", 1),
        ("c",): ("vy", -1),
    }.items()
    for key in keys
}
_GEAR_CHANGES = {"+": 1, "=": 1, "-": -1}


class Steering:
    def __init__(self, robot: "Robot") -> None:
        self._robot = robot
        self._gear = 1
        self._direction: tuple[str, int] | None = None
        self._held_until = -math.inf

    def obey(self, keys: list[str], now: float) -> str | None:
        """Call this at least ten times a second. Returns what the robot had to say."""
        if " " in keys:  # it wins over whatever arrived with it
            self._direction = None
            return self.disable()
        for key in keys:
            if key in _GEAR_CHANGES:
                self._gear = min(max(self._gear + _GEAR_CHANGES[key], 0), len(_GEARS) - 1)
            else:
                self._direction = _DIRECTIONS.get(key, self._direction)
                self._held_until = now + HOLD_S if key in _DIRECTIONS else -math.inf
        # At rest nothing is sent, so that a gamepad can drive meanwhile.
        if self._direction and now < self._held_until:
            axis, sign = self._direction
            self._robot.move(**{axis: sign * _GEARS[self._gear][axis]})
        elif self._direction:
            self.stop()
        return self._enable() if "e" in keys else None

    def stop(self) -> None:
        self._direction = None
        self._robot.stop()

    def disable(self) -> str:
        try:
            return self._robot.disable().reason or "disabled"
        finally:
            # Also after a timeout: a daemon that was only stalled will still read both.
            with contextlib.suppress(Fault):
                self.stop()

    def status(self, state: "State") -> str:
        vx, vy, vyaw = state.move.requested or (0, 0, 0)
        fallen = ", FALLEN" if state.safety.fallen else ""
        twist = f"vx {vx:+.1f}  vy {vy:+.1f}  vyaw {vyaw:+.1f}"
        return f"[{state.policy}{fallen}]  {twist}  speed {self._gear + 1} of {len(_GEARS)}"

    def _enable(self) -> str:
        from duckboard.client.errors import Refused

        try:
            return self._robot.enable().reason or "enabled"
        except Refused as refusal:
            return str(refusal)

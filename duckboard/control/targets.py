"""Every way that joint targets are set. Each passes the same guard: finite, and within ±π."""

import math

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.control.action_filter import ActionFilter
from duckboard.control.poses import HOME, Pose
from duckboard.robot.links import LINKS

_LIMIT = robot.JOINT_LIMIT_RAD
_LOWEST, _HIGHEST = np.transpose(
    [LINKS[name].travel if name in LINKS else (-_LIMIT, _LIMIT) for name in robot.JOINT_NAMES]
)


class Targets:
    def __init__(self, values: Floats) -> None:
        self.values = values
        self.known = False
        """False until the first good pose: before that there is nothing safe to write."""
        self.limited_by: str | None = None
        self.filter = ActionFilter()
        self._wanted = np.zeros(robot.JOINT_COUNT)
        self._ramp_start = np.zeros(robot.JOINT_COUNT)

    def set(self, wanted: Floats) -> None:
        # The norm settles the usual case: within the limit it bounds every joint.
        angles = wanted.tolist()
        norm = math.hypot(*angles)
        if norm <= _LIMIT or (norm < math.inf and max(map(abs, angles)) <= _LIMIT):
            self.values[...] = wanted
        elif all(map(math.isfinite, angles)):
            np.maximum(np.minimum(wanted, _LIMIT, out=self.values), -_LIMIT, out=self.values)
            self.limited_by = "joint_range"
        else:
            self.limited_by = "not_finite"
            return
        self.known = True

    def keep_off_stops(self) -> None:
        """For targets that are to be held: a policy's may lie past the joints' ranges."""
        np.clip(self.values, _LOWEST, _HIGHEST, out=self.values)

    def distance_from_home(self) -> float:
        """Of the furthest joint, leaving out the mouth."""
        offsets = np.subtract(self.values, HOME, self._wanted)
        offsets[robot.MOUTH] = 0
        furthest: float = max(map(abs, offsets.tolist()))
        return furthest

    def approach_home(self, most_rad: float, mouth_rad: float) -> None:
        """All joints arrive together, and none moves further than `most_rad` in this call."""
        furthest = self.distance_from_home()
        self._move_from(self.values, HOME, most_rad / furthest if furthest > most_rad else 1)
        self._wanted[robot.MOUTH] = mouth_rad
        self.set(self._wanted)

    def begin_ramp(self) -> None:
        self._ramp_start[:] = self.values

    def ramp(self, pose: Pose, fraction: float) -> None:
        self._move_from(self._ramp_start, pose, fraction)
        self.set(self._wanted)

    def _move_from(self, start: Pose, goal: Pose, fraction: float) -> None:
        np.subtract(start, goal, self._wanted)
        self._wanted *= 1 - fraction
        self._wanted += goal

"""Every way that joint targets are set. Each passes the same guard: finite, and within ±π."""

import math

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.control.action_filter import ActionFilter

_LIMIT = robot.JOINT_LIMIT_RAD
_HOME = np.array(robot.HOME_POSE)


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

    def approach_home(self, most_rad: float, mouth_rad: float) -> None:
        """All joints arrive together, and none moves further than `most_rad` in this call."""
        wanted = np.subtract(self.values, _HOME, self._wanted)
        wanted[robot.MOUTH] = 0
        furthest = max(map(abs, wanted.tolist()))
        wanted *= 1 - most_rad / furthest if furthest > most_rad else 0
        wanted += _HOME
        wanted[robot.MOUTH] = mouth_rad
        self.set(wanted)

    def begin_ramp(self) -> None:
        self._ramp_start[:] = self.values

    def ramp_home(self, fraction: float) -> None:
        np.subtract(self._ramp_start, _HOME, self._wanted)
        self._wanted *= 1 - fraction
        self._wanted += _HOME
        self.set(self._wanted)

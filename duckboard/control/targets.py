"""Every way that joint targets are set. Each passes the same guard: finite, and within ±π."""

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.config.settings import PolicySettings

_LIMIT = robot.JOINT_LIMIT_RAD
_HOME = np.array(robot.HOME_POSE)
# The mouth takes any action here, and is then overwritten.
_ACTION_OF_JOINT = np.insert(np.arange(robot.ACTION_WIDTH), robot.MOUTH, 0)


class Targets:
    def __init__(self, values: Floats) -> None:
        self.values = values
        self.known = False
        """False until the first good pose: before that there is nothing safe to write."""
        self.limited_by: str | None = None
        self._wanted = np.zeros(robot.JOINT_COUNT)
        self._filtered = np.zeros(robot.JOINT_COUNT)
        self._filtering = False
        self._lowpass = np.ones(robot.JOINT_COUNT)
        self._ramp_start = np.zeros(robot.JOINT_COUNT)

    def tune(self, policy: PolicySettings) -> None:
        self._lowpass[:] = policy.legs_lowpass
        self._lowpass[list(robot.HEAD_JOINTS)] = policy.head_lowpass

    def set(self, wanted: Floats) -> None:
        # One product settles the usual case: a norm within the limit bounds every joint, and a
        # NaN fails the comparison.
        if wanted.dot(wanted) <= _LIMIT * _LIMIT:
            self.values[:] = wanted
        elif np.isfinite(wanted).all():
            np.clip(wanted, -_LIMIT, _LIMIT, out=self.values)
            if not np.array_equal(self.values, wanted):
                self.limited_by = "joint_range"
        else:
            self.limited_by = "not_finite"
            return
        self.known = True

    def set_home(self, mouth_rad: float) -> None:
        self._wanted[:] = _HOME
        self._wanted[robot.MOUTH] = mouth_rad
        self.set(self._wanted)

    def begin_ramp(self) -> None:
        self._ramp_start[:] = self.values

    def ramp_home(self, fraction: float) -> None:
        np.subtract(self._ramp_start, _HOME, self._wanted)
        self._wanted *= 1 - fraction
        self._wanted += _HOME
        self.set(self._wanted)

    def begin_policy(self) -> None:
        """The low-pass starts from the policy's first target."""
        self._filtering = False

    def continue_from_here(self) -> None:
        self._filtered[:] = self.values

    def follow(self, action: Floats, scale: float, mouth_rad: float) -> None:
        wanted, filtered = self._wanted, self._filtered
        action.take(_ACTION_OF_JOINT, None, wanted, "clip")
        wanted *= scale
        wanted += _HOME
        if self._filtering:
            wanted -= filtered
            wanted *= self._lowpass
            filtered += wanted
        else:
            filtered[:] = wanted
            self._filtering = True
        filtered[robot.MOUTH] = mouth_rad
        self.set(filtered)

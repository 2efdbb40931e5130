"""Every way that joint targets are set. Each passes the same guard: finite, and within ±π."""

import math
from typing import Any

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.control.poses import HOME
from duckboard.robot.links import LINKS

_LIMIT = robot.JOINT_LIMIT_RAD
_LOWEST, _HIGHEST = np.transpose(
    [LINKS[name].travel if name in LINKS else (-_LIMIT, _LIMIT) for name in robot.JOINT_NAMES]
)
_DRIVEN = np.array(robot.POLICY_JOINTS)
_ACTIONS = np.arange(robot.ACTION_WIDTH)
# The inputs are the actions, the previous angles, and the number 1.
_PREVIOUS = slice(robot.ACTION_WIDTH, robot.ACTION_WIDTH + robot.JOINT_COUNT)
FILTER_INPUTS = _PREVIOUS.stop + 1


class ActionFilter:
    """From a network's actions to angles: `a * (home + scale * action) + (1 - a) * previous`.

    It is one product with a matrix, since on the board a NumPy call costs more than its arithmetic.
    """

    def __init__(self, inputs: Floats) -> None:
        """The caller writes each action into the start of `inputs`."""
        self._inputs = inputs
        self._action, self._previous = inputs[: _PREVIOUS.start], inputs[_PREVIOUS]
        inputs[-1] = 1
        self._matrix = np.zeros((robot.JOINT_COUNT, self._inputs.size))
        self._angles = np.zeros(robot.JOINT_COUNT)
        # A memoryview copies for half of NumPy's cost.
        self._angles_view: Any = self._angles.data
        self._previous_view: Any = self._previous.data
        self._lowpass = np.ones(robot.JOINT_COUNT)
        self._tuning: tuple[float, float] | None = None
        self._scale: float | None = None
        self._started = False

    def tune(self, legs_lowpass: float, head_lowpass: float) -> None:
        if (legs_lowpass, head_lowpass) == self._tuning:
            return
        self._tuning = legs_lowpass, head_lowpass
        lowpass = self._lowpass
        lowpass[:] = legs_lowpass
        lowpass[list(robot.HEAD_JOINTS)] = head_lowpass
        np.fill_diagonal(self._matrix[:, _PREVIOUS], 1 - lowpass)
        self._matrix[:, -1] = lowpass * HOME
        self._scale = None

    def restart(self) -> None:
        """The next angles pass unfiltered."""
        self._started = False

    def continue_from(self, angles: Floats) -> None:
        self._previous[:] = angles
        self._started = True

    def follow(self, scale: float, mouth_rad: float) -> Floats:
        """The angles, in an array that the next call overwrites."""
        if scale != self._scale:
            self._scale = scale
            self._matrix[_DRIVEN, _ACTIONS] = scale * self._lowpass[_DRIVEN]
        if not self._started:
            self._started = True
            self._previous[:] = HOME
            self._previous[_DRIVEN] += scale * self._action
        self._matrix.dot(self._inputs, self._angles)
        self._angles_view[robot.MOUTH] = mouth_rad
        self._previous_view[:] = self._angles_view
        return self._angles


class Targets:
    def __init__(self, values: Floats, filter_inputs: Floats) -> None:
        self.values = values
        self.known = False
        """False until the first good pose: before that there is nothing safe to write."""
        self.limited_by: str | None = None
        self.filter = ActionFilter(filter_inputs)
        self._wanted = np.zeros(robot.JOINT_COUNT)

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

    def blend(self, start: Floats, goal: Floats, fraction: float) -> None:
        self._move_from(start, goal, fraction)
        self.set(self._wanted)

    def _move_from(self, start: Floats, goal: Floats, fraction: float) -> None:
        np.subtract(start, goal, self._wanted)
        self._wanted *= 1 - fraction
        self._wanted += goal

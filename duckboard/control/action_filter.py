"""From a network's actions to joint angles: scale, add the home pose, and low-pass."""

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Floats

_HOME = np.array(robot.HOME_POSE)
_DRIVEN = np.array(robot.POLICY_JOINTS)
_ACTIONS = np.arange(robot.ACTION_WIDTH)
# The inputs are the actions, the previous angles, and the number 1.
_PREVIOUS = slice(robot.ACTION_WIDTH, robot.ACTION_WIDTH + robot.JOINT_COUNT)


class ActionFilter:
    """`a * (home + scale * action) + (1 - a) * previous`, as one product with a matrix.

    On the board a NumPy call costs far more than its arithmetic, and this one replaces six.
    """

    def __init__(self) -> None:
        self._inputs = np.ones(_PREVIOUS.stop + 1)
        self._action, self._previous = self._inputs[: _PREVIOUS.start], self._inputs[_PREVIOUS]
        self._matrix = np.zeros((robot.JOINT_COUNT, self._inputs.size))
        self._angles = np.zeros(robot.JOINT_COUNT)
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
        self._matrix[:, -1] = lowpass * _HOME
        self._scale = None

    def restart(self) -> None:
        """The next angles pass unfiltered."""
        self._started = False

    def continue_from(self, angles: Floats) -> None:
        self._previous[:] = angles
        self._started = True

    def follow(self, action: Floats, scale: float, mouth_rad: float) -> Floats:
        """The angles, in an array that the next call overwrites."""
        if scale != self._scale:
            self._scale = scale
            self._matrix[_DRIVEN, _ACTIONS] = scale * self._lowpass[_DRIVEN]
        if not self._started:
            self._started = True
            self._previous[:] = _HOME
            self._previous[_DRIVEN] += scale * action
        angles = self._angles
        self._action[...] = action
        self._matrix.dot(self._inputs, angles)
        angles[robot.MOUTH] = mouth_rad
        self._previous[...] = angles
        return angles

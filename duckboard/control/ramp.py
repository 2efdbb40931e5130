"""Moves the targets in a straight line to a pose, and tells when a joint does not follow."""

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Floats, Sample
from duckboard.control.motions import ticks_in
from duckboard.control.targets import Targets

# A joint has stalled when it has stood this still for this long, too far from its target.
_STILL_RAD, _STILL_S = 0.05, 0.3
# A servo's torque grows with its error, so a loaded joint stands still until the ramp is far enough
# ahead. In simulation a sound one lagged by 0.5 rad on an upright robot, and by 1.1 where the
# robot lay on it. By a ramp's end, only the head of a lying robot was more than 0.4 behind.
_UPRIGHT_LAG_RAD, _PINNED_LAG_RAD = 0.8, 1.2
_STANDING_END_LAG_RAD, _END_LAG_RAD = 0.4, 0.6
_UPRIGHT_Z = -0.9


class Ramp:
    def __init__(self, targets: Targets, sample: Sample, hz: int) -> None:
        self._targets, self._sample, self._hz = targets, sample, hz
        self._ticks = self._length = 0
        self._start = np.zeros(robot.JOINT_COUNT)
        self._still_at = np.zeros(robot.JOINT_COUNT)
        self._still_ticks = np.zeros(robot.JOINT_COUNT, int)

    def begin(self) -> None:
        self._ticks = 0
        self._start[:] = self._targets.values
        self._still_ticks.fill(0)

    def advance(self, pose: Floats, seconds: float, hold_s: float = 0) -> bool:
        """Whether the ramp, and the hold after it, were over before this tick."""
        self._length = max(1, ticks_in(seconds, self._hz))
        self._ticks += 1
        if self._ticks <= self._length:
            self._targets.blend(self._start, pose, self._ticks / self._length)
        return self._ticks > self._length + ticks_in(hold_s, self._hz)

    def stalled_joint(self, *, seated: bool = False, lying_down: bool = False) -> str | None:
        """Asked once a tick, with the targets set. Names the stalled joint that lags most."""
        positions = self._sample.positions
        moved = np.abs(positions - self._still_at) > _STILL_RAD
        self._still_at[moved] = positions[moved]
        self._still_ticks = np.where(moved, 0, self._still_ticks + 1)
        lags = np.abs(self._targets.values - positions)
        stalled = self._still_ticks >= ticks_in(_STILL_S, self._hz)
        stalled &= lags > self._allowed_lags(seated, lying_down)
        if not stalled.any():
            return None
        joint = int(np.where(stalled, lags, 0).argmax())
        name = robot.device_name(robot.SERVO_IDS[joint])
        return f"{name} stalled at {positions[joint]:.2f} rad, {lags[joint]:.2f} from its target"

    def _allowed_lags(self, seated: bool, lying_down: bool) -> Floats:
        allowed = np.full(robot.JOINT_COUNT, _PINNED_LAG_RAD)
        if lying_down:
            return allowed
        upright, ended = self._sample.gravity[2] < _UPRIGHT_Z, self._ticks > self._length
        if ended:
            allowed[:] = _STANDING_END_LAG_RAD if upright and not seated else _END_LAG_RAD
        elif upright:
            allowed[:] = _UPRIGHT_LAG_RAD
        if not upright:
            allowed[list(robot.HEAD_JOINTS)] = _PINNED_LAG_RAD
        allowed[robot.MOUTH] = _PINNED_LAG_RAD  # it may hold something
        return allowed

"""What a recording says of each fall: which way it went, and which joint gave way first."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from duckboard import robot
from duckboard.recording.file import Recording

LEAD_UP_S = 3.0
MOST_FALLS = 5
_UP_AGAIN_S = 1.0
# A policy steers by asking for more than the joint gives, so each joint is held to its own habit.
_LEAST_ERROR_RAD = 0.2
_TIMES_USUAL = 1.5
_STAYS_S = 0.1


class JointError(Struct, frozen=True):
    joint: str
    largest_rad: float
    usual_rad: float | None
    """The 95th percentile before the lead-up; None where under a second of that was recorded."""
    left_s: float | None
    """How long before the fall it left its target."""
    current_ma: float


class Fall(Struct, frozen=True):
    at_s: float
    doing: str
    direction: str
    joints: list[JointError]
    """The largest error first."""
    rows: slice
    """The lead-up and the landing."""

    @property
    def first_to_leave(self) -> JointError | None:
        left = (joint for joint in self.joints if joint.left_s is not None)
        return max(left, key=lambda joint: joint.left_s or 0, default=None)


def falls_in(recording: Recording) -> list[Fall]:
    """A recording that begins with the robot down does not hold that fall."""
    time_s, labels = recording.ticks["time_s"], recording.ticks["label"]
    down = np.flatnonzero(recording.ticks["fallen"] | np.char.startswith(labels, "limp"))
    gaps = np.diff(time_s[down], prepend=-np.inf)
    falls = []
    for place in np.flatnonzero(gaps > _UP_AGAIN_S)[:MOST_FALLS]:
        up_since = int(down[place - 1]) + 1 if place else 0
        if (onset := int(down[place])) > up_since:
            falls.append(_fall(recording, up_since, onset))
    return falls


def _fall(recording: Recording, up_since: int, onset: int) -> Fall:
    ticks, time_s = recording.ticks, recording.ticks["time_s"]
    start = max(up_since, int(np.searchsorted(time_s, time_s[onset] - LEAD_UP_S)))
    start = min(start, onset - 1)
    end = int(np.searchsorted(time_s, time_s[onset] + LEAD_UP_S, "right"))
    errors = _size(ticks["positions"].astype(float) - ticks["targets"])
    currents = _size(ticks["currents_ma"][start:onset]).max(axis=0)
    # How it tracked under the same policy. A held pose says nothing about a gait.
    doing = ticks["label"][onset - 1]
    before = errors[up_since:start][ticks["label"][up_since:start] == doing]
    hz = recording.header["hz"]
    usual = np.percentile(before, 95, axis=0) if len(before) >= hz else None
    joints = []
    for index, name in enumerate(robot.JOINT_NAMES):
        habit = None if usual is None else float(usual[index])
        away = errors[start:onset, index] > max(_LEAST_ERROR_RAD, _TIMES_USUAL * (habit or 0))
        left = _first_run(away, max(1, round(_STAYS_S * hz)))
        left_s = None if left is None else float(time_s[onset] - time_s[start + left])
        largest = float(errors[start:onset, index].max())
        joints.append(JointError(name, largest, habit, left_s, float(currents[index])))
    return Fall(
        at_s=float(time_s[onset] - time_s[0]),
        doing=str(doing),
        direction=_direction(ticks["gravity"][onset]),
        joints=sorted(joints, key=lambda joint: -joint.largest_rad),
        rows=slice(start, end),
    )


def _size(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.nan_to_num(np.abs(values), posinf=0)


def _first_run(flags: NDArray[np.bool_], length: int) -> int | None:
    ends = np.flatnonzero(np.convolve(flags, np.ones(length)) >= length)
    return int(ends[0]) - length + 1 if len(ends) else None


def _direction(gravity: NDArray[np.float32]) -> str:
    x, y, _ = gravity.tolist()
    if abs(x) >= abs(y):
        return "forwards" if x > 0 else "backwards"
    return "to its left" if y > 0 else "to its right"

"""The falls in a recording: when each began, and which way it went."""

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from duckboard.recording.file import Recording

MOST_FALLS = 5
_UP_AGAIN_S = 1.0


class Fall(Struct, frozen=True):
    row: int
    """The first tick on which the robot was down, or went limp to land."""
    at_s: float
    doing: str
    direction: str


def falls_in(recording: Recording) -> list[Fall]:
    """A recording that begins with the robot down does not hold that fall."""
    time_s, labels = recording.ticks["time_s"], recording.ticks["label"]
    down = np.flatnonzero(recording.ticks["fallen"] | np.char.startswith(labels, "limp"))
    onsets = down[np.diff(time_s[down], prepend=-np.inf) > _UP_AGAIN_S]
    # A rest, a roulade and a hand put it down too. Only the agent can tell these from a fall.
    if (counted_s := _counted_s(recording)) is not None:
        counted = np.searchsorted(time_s[onsets], counted_s, "right") - 1
        onsets = onsets[np.unique(counted[counted >= 0])]
    else:
        onsets = onsets[~_resting(labels)[onsets]]
    return [
        Fall(
            row=row,
            at_s=float(time_s[row] - time_s[0]),
            doing=str(labels[row - 1]),
            direction=_direction(recording.ticks["gravity"][row]),
        )
        for row in onsets[onsets > 0][:MOST_FALLS].tolist()
    ]


def _counted_s(recording: Recording) -> list[float] | None:
    """None from releases up to 0.2.0."""
    try:
        return msgspec.convert(recording.header.get("falls_s"), list[float])
    except (msgspec.ValidationError, UnicodeError):
        return None


def _resting(labels: NDArray[np.str_]) -> NDArray[np.bool_]:
    """For each tick, whether the robot's last motion was a rest."""
    last_moved = np.maximum.accumulate(np.where(labels == "held", 0, np.arange(len(labels))))
    resting: NDArray[np.bool_] = labels[last_moved] == "rest"
    return resting


def _direction(gravity: NDArray[np.float32]) -> str:
    x, y, _ = gravity.tolist()
    if abs(x) >= abs(y):
        return "forwards" if x > 0 else "backwards"
    return "to its left" if y > 0 else "to its right"

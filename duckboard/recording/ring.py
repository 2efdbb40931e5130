"""The last 30 s of ticks. The tick appends; subscribers and the recorder read, with no lock."""

from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from duckboard.files import MIB
from duckboard.recording.file import Recording

KEPT_S = 30
CHECKPOINT_BYTES = 4 * MIB
# One more second holds the checkpoint that a replay starts from, and two keep a reader ahead
# of the tick that overwrites the oldest row.
_LEAD_S, _SPARE_S = 1, 2


class Mark(NamedTuple):
    """What a tick did, beside its numbers. The tick itself stores a plain tuple, for speed."""

    started: float
    duration_s: float
    label: str
    digest: str | None
    """Of the network that stepped, or failed to."""
    zeroed: bool
    gain: int
    fallen: bool
    limited_by: tuple[str, ...]
    requested: tuple[float, ...]
    applied: tuple[float, ...]
    head: tuple[float, ...]
    volts: float | None
    phase: str


class Ring:
    def __init__(self, frame: NDArray[np.float64], columns: Mapping[str, slice], hz: int) -> None:
        self.columns = columns
        self.count = 0
        self._hz = hz
        self._capacity = (KEPT_S + _LEAD_S + _SPARE_S) * hz
        # Filled, so that its pages exist before the first tick.
        self._rows = np.full((self._capacity, frame.size), np.nan)
        # A memoryview copies for less than NumPy does.
        self._frame, self._width = frame.data, frame.size
        self._cells: Any = self._rows.reshape(-1).data
        self._marks: list[tuple[Any, ...]] = [()] * self._capacity
        self._checkpoints: deque[tuple[int, NDArray[np.float32]]] = deque()
        self._checkpoint_bytes = 0
        self._next_checkpoint = 0

    def append(self, mark: tuple[Any, ...]) -> None:
        place = self.count % self._capacity
        start = place * self._width
        self._cells[start : start + self._width] = self._frame
        self._marks[place] = mark
        self.count += 1

    def checkpoint(self, state: NDArray[np.float32]) -> None:
        """Offer the LSTM state that the last appended tick left. Large ones are kept less often."""
        if self.count < self._next_checkpoint or state.nbytes > CHECKPOINT_BYTES:
            return
        room = CHECKPOINT_BYTES // state.nbytes
        self._next_checkpoint = self.count + max(self._hz, KEPT_S * self._hz // room)
        kept = self._checkpoints
        self._checkpoint_bytes += state.nbytes
        oldest = self.count - self._capacity
        while kept and (self._checkpoint_bytes > CHECKPOINT_BYTES or kept[0][0] < oldest):
            self._checkpoint_bytes -= kept.popleft()[1].nbytes
        kept.append((self.count - 1, state.copy()))

    def mark(self, tick: int) -> Mark:
        return Mark._make(self._marks[tick % self._capacity])

    def numbers(self, tick: int) -> dict[str, list[float]]:
        row = self._rows[tick % self._capacity].tolist()
        return {name: row[column] for name, column in self.columns.items()}

    def span(self, first: int, end: int) -> dict[str, NDArray[np.float64]]:
        """A copy of the numbers of those ticks, a row for each."""
        rows = self._rows[np.arange(first, end) % self._capacity]
        return {name: rows[:, column] for name, column in self.columns.items()}

    def snapshot(self, header: Mapping[str, Any]) -> Recording:
        end = self.count
        rows, stored, checkpoints = self._rows.copy(), self._marks[:], self._checkpoints.copy()
        first = max(0, end - (KEPT_S + _LEAD_S) * self._hz, self.count - self._capacity + 1)
        places = np.arange(first, end) % self._capacity
        marks = [Mark._make(stored[place]) for place in places]
        numbers = {name: rows[places, column] for name, column in self.columns.items()}
        del numbers["commands"]  # the observations hold them
        return Recording(
            header={**header, "hz": self._hz},
            ticks={
                **{name: values.astype(np.float32) for name, values in numbers.items()},
                "time_s": np.array([mark.started for mark in marks], np.float64),
                "duration_s": np.array([mark.duration_s for mark in marks], np.float32),
                "label": np.array([mark.label[:64] for mark in marks], "U"),
                "digest": np.array([mark.digest or "" for mark in marks], "U"),
                "zeroed": np.array([mark.zeroed for mark in marks], bool),
                "failed": np.array([bool(m.digest) and m.label == "held" for m in marks], bool),
                "gain": np.array([mark.gain for mark in marks], np.int32),
                "fallen": np.array([mark.fallen for mark in marks], bool),
                "volts": np.array([mark.volts or np.nan for mark in marks], np.float32),
            },
            checkpoints={tick - first: state for tick, state in checkpoints if first <= tick < end},
        )

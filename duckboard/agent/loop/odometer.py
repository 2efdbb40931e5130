"""The robot's odometry, worked out from the ring when someone asks, and never on the tick."""

import numpy as np

from duckboard.recording.ring import KEPT_S, Ring
from duckboard.robot.odometry import Odometry

_IDLE_S = 10  # well within what the ring keeps


class Odometer:
    """For the main thread alone."""

    def __init__(self, ring: Ring, hz: int) -> None:
        self._ring, self._hz = ring, hz
        self._odometry = Odometry()
        self._positions = np.zeros((KEPT_S * hz, 3))
        self._followed = 0

    def keep_up(self) -> None:
        """Call this often. Where nobody reads it, it works only before the ring would forget."""
        if self._ring.count - self._followed >= _IDLE_S * self._hz:
            self._follow()

    def position(self, tick: int) -> list[float]:
        """Of a tick that the ring still holds."""
        if tick >= self._followed:
            self._follow()
        position: list[float] = self._positions[tick % len(self._positions)].tolist()
        return position

    def _follow(self) -> None:
        end, kept = self._ring.count, len(self._positions)
        first = max(self._followed, end - kept)
        numbers = self._ring.span(first, end)
        positions = self._odometry.follow(numbers["positions"], numbers["quat"])
        self._positions[np.arange(first, end) % kept] = positions
        self._followed = end

"""The robot's odometry, worked out from the ring when someone asks, and never on the tick."""

import math

import numpy as np

from duckboard.recording.ring import KEPT_S, Ring
from duckboard.robot.odometry import Odometry

_IDLE_S = 10  # well within what the ring keeps
_SWAY_M = 0.05  # the distance grows by straight lines this long, so that swaying adds nothing
_EVERY = 10  # ticks between looks at the distance


class Odometer:
    """For the main thread alone."""

    def __init__(self, ring: Ring, hz: int) -> None:
        self._ring, self._hz = ring, hz
        self._odometry = Odometry()
        self._positions = np.zeros((KEPT_S * hz, 3))
        self._followed = 0
        self._milestone = (0.0, 0.0)
        self._distance_m = 0.0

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

    def distance_m(self) -> float:
        """Walked since the agent started."""
        self._follow()
        return self._distance_m

    def _follow(self) -> None:
        ring, end = self._ring, self._ring.count
        ticks = np.arange(max(self._followed, end - len(self._positions)), end)
        positions = self._odometry.follow(
            ring.column("positions", ticks), ring.column("quat", ticks)
        )
        self._positions[ticks % len(self._positions)] = positions
        self._followed = end
        for x, y, _ in positions[ticks % _EVERY == 0].tolist():
            if (step := math.dist((x, y), self._milestone)) > _SWAY_M:
                self._milestone = x, y
                self._distance_m += step

"""Reports a fall that has happened, and predicts one in time to go limp."""

import math

from duckboard.bodies.body import Sample
from duckboard.config.settings import SafetySettings
from duckboard.control.motions import ticks_in


class Falls:
    def __init__(self, safety: SafetySettings, hz: int) -> None:
        self._safety = safety
        self._fallen_after = max(1, ticks_in(safety.fall_debounce_ms / 1000, hz))
        self._falling_after = max(1, ticks_in(safety.limp_fall_debounce_ms / 1000, hz))
        self._still_after = ticks_in(safety.limp_fall_still_ms / 1000, hz)
        self._longest_limp = ticks_in(safety.limp_fall_max_ms / 1000, hz)
        self._down_ticks = self._tipping_ticks = self._still_ticks = self._limp_ticks = 0
        self.fallen = False
        self.falling = False

    def watch(self, sample: Sample) -> None:
        safety = self._safety
        x, y, z = sample.gravity.tolist()
        self._down_ticks = self._down_ticks + 1 if z > safety.fall_gravity_z else 0
        self.fallen = self._down_ticks >= self._fallen_after
        tipping = False
        # A robot that lies down rocks as it gets up, and must not go limp again for that.
        if safety.limp_fall and not self.fallen and z > safety.limp_fall_tilt_z:
            roll_rate, pitch_rate, _ = sample.gyro.tolist()
            rise = pitch_rate * x - roll_rate * y  # z of -(gyro x gravity)
            ahead = z + rise * safety.limp_fall_lookahead_ms / 1000
            tipping = rise > 0 and ahead > safety.limp_fall_predict_z
        self._tipping_ticks = self._tipping_ticks + 1 if tipping else 0
        self.falling = self._tipping_ticks >= self._falling_after

    def begin_limp(self) -> None:
        self._still_ticks = self._limp_ticks = 0

    def has_landed(self, sample: Sample) -> bool:
        """Asked once a tick while limp."""
        still = math.hypot(*sample.gyro.tolist()) < self._safety.limp_fall_still_rate
        self._still_ticks = self._still_ticks + 1 if still else 0
        self._limp_ticks += 1
        return self._still_ticks >= self._still_after or self._limp_ticks >= self._longest_limp

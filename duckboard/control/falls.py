"""Reports a fall, predicts one in time to go limp, and times the attempts to get up."""

import math

from duckboard.bodies.body import Sample
from duckboard.config.settings import SafetySettings
from duckboard.control.motions import ticks_in
from duckboard.control.phases import PhaseEvent


class Falls:
    def __init__(self, safety: SafetySettings, hz: int) -> None:
        def ticks(milliseconds: float) -> int:
            return ticks_in(milliseconds / 1000, hz)

        self._safety = safety
        self._upright_z, self._down_z = safety.limp_fall_tilt_z, safety.fall_gravity_z
        self._fallen_after = max(1, ticks(safety.fall_debounce_ms))
        self._falling_after = max(1, ticks(safety.limp_fall_debounce_ms))
        self._armed_after = max(1, ticks(safety.limp_fall_arm_ms))
        self._still_after = ticks(safety.limp_fall_still_ms)
        self._longest_limp = ticks(safety.limp_fall_max_ms)
        self._longest_attempt = ticks(safety.limp_fall_standup_ms)
        self._upright_ticks = self._down_ticks = self._tipping_ticks = 0
        self._still_ticks = self._limp_ticks = self._attempt_ticks = 0
        self.attempts = 0
        """To get up, since it last stood."""
        self.fallen = False
        self.falling = False
        self.armed = False
        """It has stood since its last fall. One that rocks as it gets up must not go limp."""
        self.uncounted = False
        """It has gone down, and the controller has yet to decide whether that was a fall."""

    @property
    def steady(self) -> bool:
        """Upright now, and for long enough that it is not just rolling through."""
        return self._upright_ticks >= self._armed_after

    def assume_standing(self) -> None:
        self._upright_ticks, self.armed = self._armed_after, True

    def watch(self, sample: Sample) -> None:
        z = sample.gravity.item(2)
        self._down_ticks = self._down_ticks + 1 if z > self._down_z else 0
        self.fallen = self._down_ticks >= self._fallen_after
        if z <= self._upright_z and not self.fallen:
            self._upright_ticks += 1
            self._tipping_ticks, self.falling = 0, False
            if not self.armed and self.steady:
                self.armed, self.uncounted, self.attempts = True, False, 0
            return
        self._upright_ticks = 0
        if self.fallen:
            self._disarm()
        safety, tipping = self._safety, False
        if safety.limp_fall and self.armed:
            x, y, _ = sample.gravity.tolist()
            roll_rate, pitch_rate, _ = sample.gyro.tolist()
            rise = pitch_rate * x - roll_rate * y  # z of -(gyro x gravity)
            ahead = z + rise * safety.limp_fall_lookahead_ms / 1000
            tipping = rise > 0 and ahead > safety.limp_fall_predict_z
        self._tipping_ticks = self._tipping_ticks + 1 if tipping else 0
        self.falling = self._tipping_ticks >= self._falling_after

    def begin_limp(self) -> None:
        self._still_ticks = self._limp_ticks = 0
        self._disarm()

    def has_landed(self, sample: Sample) -> bool:
        """Asked once a tick while limp."""
        still = math.hypot(*sample.gyro.tolist()) < self._safety.limp_fall_still_rate
        self._still_ticks = self._still_ticks + 1 if still else 0
        self._limp_ticks += 1
        return self._still_ticks >= self._still_after or self._limp_ticks >= self._longest_limp

    def begin_attempt(self) -> None:
        self._attempt_ticks = 0

    def try_to_stand(self) -> PhaseEvent | None:
        """Asked on each tick that a gait drives a robot that has yet to stand."""
        retries = self._safety.limp_fall_standup_retries
        self._attempt_ticks += 1
        if not retries or self._attempt_ticks <= self._longest_attempt:
            return None
        self.attempts += 1
        return PhaseEvent.PARKED if self.attempts > retries else PhaseEvent.STILL_DOWN

    def _disarm(self) -> None:
        if self.armed:
            self.armed, self.uncounted, self._attempt_ticks = False, True, 0

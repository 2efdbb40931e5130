"""The supply voltage, smoothed: servos make it sag with every step."""

import math

from duckboard.robot import BATTERY_EMPTY_VOLTS, BATTERY_FULL_VOLTS

_ALPHA = 0.2  # at one reading a second
_EMPTY_READINGS = 3  # so that one bad first reading cannot power the robot off
_ADAPT_RANGE_VOLTS = (6.0, 9.5)


class Battery:
    def __init__(self) -> None:
        self.volts: float | None = None
        self.supply_volts: float | None = None
        """What voltage adaptation divides by."""
        self.empty = False
        self._low_readings = 0

    @property
    def percent(self) -> float:
        span = BATTERY_FULL_VOLTS - BATTERY_EMPTY_VOLTS
        return min(max(100 * ((self.volts or 0) - BATTERY_EMPTY_VOLTS) / span, 0.0), 100.0)

    def measure(self, volts: float | None) -> None:
        if volts is None or not 0 < volts < math.inf:
            return
        self.volts = volts if self.volts is None else self.volts + _ALPHA * (volts - self.volts)
        lowest, highest = _ADAPT_RANGE_VOLTS
        self.supply_volts = min(max(self.volts, lowest), highest)
        low = round(self.volts, 2) <= BATTERY_EMPTY_VOLTS
        self._low_readings = self._low_readings + 1 if low else 0
        self.empty = self._low_readings >= _EMPTY_READINGS

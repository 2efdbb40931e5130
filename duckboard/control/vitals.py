"""Judges what the servos report once a second: the supply voltage and their temperatures."""

import math

from duckboard import robot
from duckboard.bodies.body import Vitals

_ALPHA = 0.1  # robotd's, at one reading a second
_EMPTY_READINGS = 3  # so that one bad first reading cannot power the robot off
_ADAPT_RANGE_VOLTS = (6.0, 9.5)
CUT_OFF_C = 70  # a servo cuts its own torque here, and the robot would then fall


class Battery:
    """The voltage is smoothed, since the servos make it sag with every step."""

    def __init__(self) -> None:
        self.volts: float | None = None
        self.supply_volts: float | None = None
        """What voltage adaptation divides by."""
        self.empty = False
        self._low_readings = 0

    @property
    def percent(self) -> float:
        span = robot.BATTERY_FULL_VOLTS - robot.BATTERY_EMPTY_VOLTS
        return min(max(100 * ((self.volts or 0) - robot.BATTERY_EMPTY_VOLTS) / span, 0.0), 100.0)

    def measure(self, volts: float | None) -> None:
        if volts is None or not 0 < volts < math.inf:
            return
        self.volts = volts if self.volts is None else self.volts + _ALPHA * (volts - self.volts)
        lowest, highest = _ADAPT_RANGE_VOLTS
        self.supply_volts = min(max(self.volts, lowest), highest)
        low = round(self.volts, 2) <= robot.BATTERY_EMPTY_VOLTS
        self._low_readings = self._low_readings + 1 if low else 0
        self.empty = self._low_readings >= _EMPTY_READINGS


def overheating(vitals: Vitals | None, limit_c: float) -> str | None:
    """Names the hottest servo, if it has reached the limit."""
    if not vitals or not vitals.temps_c:
        return None
    celsius, servo_id = max(zip(vitals.temps_c, robot.SERVO_IDS, strict=True))
    if celsius >= limit_c:
        return f"{robot.device_name(servo_id)} is at {celsius:.0f} C, and cuts out at {CUT_OFF_C}"
    return None

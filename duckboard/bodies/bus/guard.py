"""The impact guard: servo firmware that brakes on a blow, to keep the gears' teeth whole."""

from dataclasses import dataclass

FIRMWARES = (3, 4)
# Version 4 has a switch in RAM. Version 3 is turned off by limits that no blow reaches.
FIRMWARE_WITH_SWITCH = 4


@dataclass(frozen=True)
class ImpactGuard:
    min_speed_rad_s: int
    brake_ms: int
    deceleration_rad_s2: int
    hold_current_ma: int
    fast_speed_rad_s: int
    fast_pwm_percent: int


NEVER_TRIPS = ImpactGuard(1, 50, 32_767, 32_767, 9, 100)

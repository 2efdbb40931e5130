"""One servo's registers as they were read, and the settings that a Microduck needs in them."""

import math
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from duckboard.bodies.body import WrongSetting
from duckboard.bodies.bus import xl330
from duckboard.bodies.bus.xl330 import (
    FIRMWARE_WITH_SWITCH,
    GUARD_FIRMWARES,
    NEVER_TRIPS,
    ImpactGuard,
)

KNEES = (13, 23)
KNEE_OFFSET = -512
_PWM_SLOPE = 62
# 0.2 rad. A homing offset this near to the right one is taken for an owner's trim.
MAX_TRIM_COUNTS = 130


class Need(Enum):
    """What a wrong value means."""

    BUS = auto()
    """The agent is degraded."""
    MOTION = auto()
    """The joint moves wrongly: the agent is degraded, and refuses an enable."""
    PROTECTION = auto()
    """It walks as before, and the agent stays healthy."""


class Setting(Struct, frozen=True):
    name: str
    address: int
    size: int
    value: int
    consequence: str
    need: Need = Need.MOTION

    def encode(self) -> bytes:
        return self.value.to_bytes(self.size, "little", signed=self.size == 4)

    def decode(self, table: bytes) -> int:
        stored = table[self.address : self.address + self.size]
        return int.from_bytes(stored, "little", signed=self.size == 4)


_LAGS = "the joint lags behind its target"
_STOPS_SHORT = "goals past it are ignored"
_STARTS = "it can turn its torque on at power-up, or restore old values"
_OVERSHOOTS = "the joint overshoots"
_OFFSET = Setting(
    xl330.OFFSET_NAME, xl330.HOMING_OFFSET, 4, 0, "the joint's angle is off", Need.BUS
)
_BAUD_RATE = Setting(
    xl330.BAUD_NAME, xl330.BAUD_RATE, 1, 3, "it does not hear the bus at 1,000,000 baud", Need.BUS
)
_SHUTDOWN_WRONG = "torque is cut on a charged battery, or not on overload"
_SETTINGS = (
    Setting("return delay", 9, 1, 0, "every read waits for it", Need.BUS),
    Setting(xl330.DRIVE_NAME, xl330.DRIVE_MODE, 1, 0, "the joint is reversed, or starts by itself"),
    Setting("operating mode", xl330.OPERATING_MODE, 1, 3, "it is not in position control"),
    Setting("secondary id", xl330.SECONDARY_ID, 1, 255, "it may obey another servo's goals"),
    Setting("temperature limit", 31, 1, 70, "it cuts out early, or too late", Need.PROTECTION),
    Setting("PWM limit", 36, 2, xl330.FULL_PWM, "the joint is weak and slow"),
    Setting("current limit", 38, 2, 1000, "robotd sets 1000 mA for the gears", Need.PROTECTION),
    Setting("max position", 48, 4, 4095, _STOPS_SHORT),
    Setting("min position", 52, 4, 0, _STOPS_SHORT),
    Setting(xl330.STARTUP_NAME, xl330.STARTUP_CONFIGURATION, 1, 0, _STARTS, Need.PROTECTION),
    Setting(
        "PWM slope",
        _PWM_SLOPE,
        1,
        255,
        "the joint answers more slowly than policies expect",
        Need.BUS,
    ),
    Setting(xl330.SHUTDOWN_NAME, xl330.SHUTDOWN, 1, 52, _SHUTDOWN_WRONG, Need.BUS),
    Setting("acceleration feedforward", 88, 2, 0, _OVERSHOOTS),
    Setting("velocity feedforward", 90, 2, 0, _OVERSHOOTS),
    Setting("bus watchdog", 98, 1, 0, "the joint stops obeying after a pause on the bus"),
    Setting("profile acceleration", 108, 4, 0, _LAGS),
    Setting("profile velocity", 112, 4, 0, _LAGS),
)


def homing_offset_for(servo_id: int) -> int:
    return KNEE_OFFSET if servo_id in KNEES else 0


def _guard_settings(firmware: int, guard: ImpactGuard | None) -> list[Setting]:
    """Other firmware does not use these addresses."""
    if firmware not in GUARD_FIRMWARES or (guard is None and firmware == FIRMWARE_WITH_SWITCH):
        return []
    guard = guard or NEVER_TRIPS
    rows = (
        ("guard minimum speed", 40, 1, guard.min_speed_rad_s),
        ("guard brake time", 41, 1, guard.brake_ms),
        ("guard deceleration", 42, 2, guard.deceleration_rad_s2),
        ("guard hold current", 56, 2, guard.hold_current_ma),
        ("guard fast speed", 58, 1, guard.fast_speed_rad_s),
        ("guard fast PWM", 59, 1, guard.fast_pwm_percent),
    )
    why = "the impact guard is not as the config asks"
    return [Setting(*row, why, Need.PROTECTION) for row in rows]


class Servo(Struct, frozen=True):
    """A servo's EEPROM and its settings in RAM, as read once at `baud`."""

    TABLE_SIZE = xl330.GOAL_POSITION

    id: int
    baud: int
    table: bytes

    @property
    def model(self) -> int:
        return self._word(xl330.MODEL)

    @property
    def firmware(self) -> int:
        return self.table[xl330.FIRMWARE]

    @property
    def torque(self) -> bool:
        return bool(self.table[xl330.TORQUE_ENABLE])

    @property
    def goal_pwm(self) -> int:
        return self._word(xl330.GOAL_PWM)

    @property
    def spins(self) -> bool:
        return self.table[xl330.OPERATING_MODE] in xl330.SPINNING_MODES

    @property
    def hardware_errors(self) -> tuple[str, ...]:
        return xl330.name_errors(self.table[xl330.HARDWARE_ERROR], self.table[xl330.SHUTDOWN])

    @property
    def set_up_as_knee(self) -> bool:
        return abs(_OFFSET.decode(self.table) - KNEE_OFFSET) <= MAX_TRIM_COUNTS

    @property
    def trim(self) -> int:
        """Counts that an owner has added to the homing offset. They belong to this servo's horn."""
        extra = _OFFSET.decode(self.table) - (KNEE_OFFSET if self.set_up_as_knee else 0)
        return extra if abs(extra) <= MAX_TRIM_COUNTS else 0

    def changes_to_be(
        self, servo_id: int, guard: ImpactGuard | None, keep_trim: bool = True
    ) -> tuple[Setting, ...]:
        """In the order to write them: after the baud rate, the servo listens at another speed."""
        offset = replace(_OFFSET, value=homing_offset_for(servo_id) + self.trim * keep_trim)
        wanted = [offset, *_SETTINGS, *_guard_settings(self.firmware, guard)]
        wanted = [*sorted(wanted, key=lambda setting: setting.address), _BAUD_RATE]
        return tuple(setting for setting in wanted if setting.decode(self.table) != setting.value)

    def differences(self, need: Need, guard: ImpactGuard | None = None) -> tuple[WrongSetting, ...]:
        return tuple(
            WrongSetting(
                self.id,
                setting.name,
                expected=setting.value,
                found=setting.decode(self.table),
                consequence=self._consequence(setting),
                blocks_enable=need is Need.MOTION
                or setting.address in (xl330.HOMING_OFFSET, _PWM_SLOPE),
            )
            for setting in self.changes_to_be(self.id, guard)
            if setting.need is need
        )

    @property
    def wrong_settings(self) -> tuple[WrongSetting, ...]:
        return self.differences(Need.BUS)

    def _word(self, address: int) -> int:
        return int.from_bytes(self.table[address : address + 2], "little")

    def _consequence(self, setting: Setting) -> str:
        if setting.address != xl330.HOMING_OFFSET:
            return setting.consequence
        error = abs(setting.decode(self.table) - setting.value) * xl330.RAD_PER_COUNT
        return f"{setting.consequence} by {math.degrees(error):.1f} degrees"

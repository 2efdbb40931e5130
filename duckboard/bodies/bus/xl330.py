"""The XL330's control table, and the EEPROM settings that a Microduck needs in it."""

import math
from dataclasses import dataclass

from duckboard.bodies.body import WrongSetting

BAUD = 1_000_000
FACTORY_ID = 1
FACTORY_BAUD = 57_600
OTHER_BAUDS = (FACTORY_BAUD, 115_200, 2_000_000, 3_000_000, 4_000_000, 9_600)
FAST_SYNC_READ_FIRMWARE = 46
MAX_GAIN = 16_383

FIRMWARE = 6
ID = 7
BAUD_RATE = 8
HOMING_OFFSET = 20
SHUTDOWN = 63
TORQUE_ENABLE = 64
HARDWARE_ERROR = 70
POSITION_D_GAIN = 80
PRESENT_PWM = 124
INPUT_VOLTAGE = 144

RAD_PER_COUNT = 2 * math.pi / 4096
RAD_S_PER_COUNT = 0.229 * 2 * math.pi / 60
VOLTS_PER_COUNT = 0.1

_INPUT_VOLTAGE_BIT = 0x01
_ERROR_BITS = {
    _INPUT_VOLTAGE_BIT: "input voltage",
    0x04: "overheating",
    0x08: "encoder",
    0x10: "electrical shock",
    0x20: "overload",
}
_KNEES = (13, 23)


@dataclass(frozen=True)
class Setting:
    name: str
    address: int
    value: int
    consequence: str
    size: int = 1

    def encode(self) -> bytes:
        return self.value.to_bytes(self.size, "little", signed=self.size > 1)

    def decode(self, table: bytes) -> int:
        stored = table[self.address : self.address + self.size]
        return int.from_bytes(stored, "little", signed=self.size > 1)


def settings_for(servo_id: int) -> tuple[Setting, ...]:
    """In the order to write them: after the baud rate, the servo listens at another speed."""
    offset = -512 if servo_id in _KNEES else 0
    return (
        Setting("return delay", 9, 0, "every read waits for it"),
        Setting("homing offset", HOMING_OFFSET, offset, "the joint's angle is off", size=4),
        Setting("PWM slope", 62, 255, "the joint answers more slowly than policies expect"),
        Setting("shutdown", SHUTDOWN, 52, "torque is cut on a charged battery, or not on overload"),
        Setting("baud rate", BAUD_RATE, 3, "it does not hear the bus at 1,000,000 baud"),
    )


def name_errors(status: int, shutdown: int) -> tuple[str, ...]:
    """A charged pack is above the servo's 7 V limit, so that bit counts only if it cuts torque."""
    status &= shutdown | ~_INPUT_VOLTAGE_BIT
    bits = (1 << shift for shift in range(8))
    return tuple(_ERROR_BITS.get(bit, f"error {bit:#04x}") for bit in bits if status & bit)


@dataclass(frozen=True)
class Servo:
    """A servo's EEPROM and status, as read once at `baud`."""

    TABLE_SIZE = HARDWARE_ERROR + 1

    id: int
    baud: int
    table: bytes

    @property
    def firmware(self) -> int:
        return self.table[FIRMWARE]

    @property
    def torque(self) -> bool:
        return bool(self.table[TORQUE_ENABLE])

    @property
    def hardware_errors(self) -> tuple[str, ...]:
        return name_errors(self.table[HARDWARE_ERROR], self.table[SHUTDOWN])

    @property
    def wrong_settings(self) -> tuple[WrongSetting, ...]:
        return tuple(
            WrongSetting(
                self.id,
                setting.name,
                expected=setting.value,
                found=setting.decode(self.table),
                consequence=self._consequence(setting),
                blocks_enable=setting.address == HOMING_OFFSET,
            )
            for setting in self.changes_to_be(self.id)
        )

    def changes_to_be(self, servo_id: int) -> tuple[Setting, ...]:
        wanted = settings_for(servo_id)
        return tuple(setting for setting in wanted if setting.decode(self.table) != setting.value)

    def _consequence(self, setting: Setting) -> str:
        if setting.address != HOMING_OFFSET:
            return setting.consequence
        error = abs(setting.decode(self.table) - setting.value) * RAD_PER_COUNT
        return f"{setting.consequence} by {math.degrees(error):.1f} degrees"

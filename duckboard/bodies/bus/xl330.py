"""The XL330's control table: addresses, units and error bits."""

import math

BAUD = 1_000_000
FACTORY_ID = 1
FACTORY_BAUD = 57_600
OTHER_BAUDS = (FACTORY_BAUD, 115_200, 2_000_000, 3_000_000, 4_000_000, 9_600)
FAST_SYNC_READ_FIRMWARE = 46
MAX_GAIN = 16_383
FULL_PWM = 885

MODEL = 0
FIRMWARE = 6
ID = 7
BAUD_RATE = 8
DRIVE_MODE = 10
OPERATING_MODE = 11
SECONDARY_ID = 12
HOMING_OFFSET = 20
SHUTDOWN = 63
TORQUE_ENABLE = 64
LED = 65
GUARD_SWITCH = 67
HARDWARE_ERROR = 70
POSITION_D_GAIN = 80
GOAL_PWM = 100
GOAL_POSITION = 116
PRESENT_PWM = 124
PRESENT_POSITION = 132
INPUT_VOLTAGE = 144

REVERSE_BIT = 0x01
# Current, velocity and PWM control ignore the goal position, and can spin a joint into its stop.
SPINNING_MODES = (0, 1, 16)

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


def name_errors(status: int, shutdown: int) -> tuple[str, ...]:
    """A charged pack is above the servo's 7 V limit, so that bit counts only if it cuts torque."""
    status &= shutdown | ~_INPUT_VOLTAGE_BIT
    bits = (1 << shift for shift in range(8))
    return tuple(_ERROR_BITS.get(bit, f"error {bit:#04x}") for bit in bits if status & bit)

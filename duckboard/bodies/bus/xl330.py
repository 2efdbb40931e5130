"""The XL330's control table: addresses, units and error bits."""

import math
from collections.abc import Sequence

from msgspec import Struct

from duckboard import robot

BAUD = 1_000_000
FACTORY_ID = 1
FACTORY_BAUD = 57_600
OTHER_BAUDS = (FACTORY_BAUD, 115_200, 2_000_000, 3_000_000, 4_000_000, 9_600)
FAST_SYNC_READ_FIRMWARE = 46
MAX_GAIN = 16_383
FULL_PWM = 885
RATED_VOLTS = 6.0
M288 = 1200
METAL_M288 = 1240
"""The same gear ratio, with a stronger motor."""
MODEL_NAMES = {
    1190: "XL330-M077",
    1210: "XC330-T181",
    1220: "XC330-T288",
    1230: "XC330-M181",
    METAL_M288: "XC330-M288",
}
GUARD_FIRMWARES = (3, 4)
# Version 4 has a switch in RAM. Version 3 is turned off by limits that no blow reaches.
FIRMWARE_WITH_SWITCH = 4

MODEL = 0
FIRMWARE = 6
ID = 7
BAUD_RATE = 8
DRIVE_MODE = 10
OPERATING_MODE = 11
SECONDARY_ID = 12
HOMING_OFFSET = 20
STARTUP_CONFIGURATION = 60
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

# A daemon's health gives a register by its name.
BAUD_NAME = "baud rate"
DRIVE_NAME = "drive mode"
OFFSET_NAME = "homing offset"
STARTUP_NAME = "startup configuration"
SHUTDOWN_NAME = "shutdown"

REVERSE_BIT = 0x01
# Current, velocity and PWM control ignore the goal position, and can spin a joint into its stop.
SPINNING_MODES = (0, 1, 16)

RAD_PER_COUNT = 2 * math.pi / 4096
RAD_S_PER_COUNT = 0.229 * 2 * math.pi / 60
VOLTS_PER_COUNT = 0.1

INPUT_VOLTAGE_ERROR, OVERHEATING_ERROR, OVERLOAD_ERROR = "input voltage", "overheating", "overload"
_INPUT_VOLTAGE_BIT = 0x01
_ERROR_BITS = {
    _INPUT_VOLTAGE_BIT: INPUT_VOLTAGE_ERROR,
    0x04: OVERHEATING_ERROR,
    0x08: "encoder",
    0x10: "electrical shock",
    0x20: OVERLOAD_ERROR,
}


class ImpactGuard(Struct, frozen=True):
    """Firmware that brakes on a blow, to keep the gears' teeth whole."""

    min_speed_rad_s: int
    brake_ms: int
    deceleration_rad_s2: int
    hold_current_ma: int
    fast_speed_rad_s: int
    fast_pwm_percent: int


NEVER_TRIPS = ImpactGuard(1, 50, 32_767, 32_767, 9, 100)


def shared_id_advice(servo_id: int, silent: Sequence[int]) -> str:
    """Servos with one id answer at once, and garble each other. A bad cable does the same."""
    joint = robot.joint_name(silent[0]) if len(silent) == 1 else "JOINT"
    suspect = f"the servo in {joint}" if len(silent) == 1 else "one servo at a time"
    return (
        f"to tell two servos with one id from a bad cable, unplug {suspect} and run "
        f"`duckboard servo scan`: if id {servo_id} now answers, they share it. Then connect that "
        f"servo alone, and run `duckboard servo adopt {joint} --from {servo_id}`"
    )


def name_errors(status: int, shutdown: int) -> tuple[str, ...]:
    """A charged pack is above the servo's 7 V limit, so that bit counts only if it cuts torque."""
    status &= shutdown | ~_INPUT_VOLTAGE_BIT
    bits = (1 << shift for shift in range(8))
    return tuple(_ERROR_BITS.get(bit, f"error {bit:#04x}") for bit in bits if status & bit)

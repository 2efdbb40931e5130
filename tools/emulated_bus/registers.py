"""The XL330's control table. Figures are from ROBOTIS's e-Manual, and the guard's from robotd."""

from dataclasses import dataclass

BAUDS = (9_600, 57_600, 115_200, 1_000_000, 2_000_000, 3_000_000, 4_000_000)
TABLE_SIZE = 228
RAM_START = 64
GUARD_FIRMWARES = (3, 4)


@dataclass(frozen=True)
class Register:
    address: int
    layout: str
    factory: int = 0
    writable: range | None = None
    firmwares: tuple[int, ...] | None = None
    """The only versions that have it."""


REGISTERS = {
    "model": Register(0, "<H", 1200),
    "firmware": Register(6, "B", 52),
    "id": Register(7, "B", 1, range(253)),
    "baud_rate": Register(8, "B", 1, range(len(BAUDS))),
    "return_delay": Register(9, "B", 250, range(255)),
    "drive_mode": Register(10, "B", 0, range(14)),
    "operating_mode": Register(11, "B", 3, range(17)),
    "secondary_id": Register(12, "B", 255, range(256)),
    "homing_offset": Register(20, "<i", 0, range(-1_044_479, 1_044_480)),
    "temperature_limit": Register(31, "B", 70, range(101)),
    "max_voltage": Register(32, "<H", 70, range(31, 71)),
    "pwm_limit": Register(36, "<H", 885, range(886)),
    "current_limit": Register(38, "<H", 1750, range(1751)),
    "guard_v_min": Register(40, "B", 1, range(256), GUARD_FIRMWARES),
    "guard_brake_ms": Register(41, "B", 50, range(256), GUARD_FIRMWARES),
    "guard_decel": Register(42, "<H", 400, range(65_536), GUARD_FIRMWARES),
    "max_position": Register(48, "<i", 4095, range(4096)),
    "min_position": Register(52, "<i", 0, range(4096)),
    "guard_i_hold": Register(56, "<H", 500, range(65_536), GUARD_FIRMWARES),
    "guard_v_fast": Register(58, "B", 9, range(1, 256), GUARD_FIRMWARES),
    "guard_pwm_fast": Register(59, "B", 50, range(1, 101), GUARD_FIRMWARES),
    "startup_configuration": Register(60, "B", 0, range(4)),
    "pwm_slope": Register(62, "B", 140, range(1, 256)),
    "shutdown": Register(63, "B", 53, range(256)),
    "torque": Register(64, "B", 0, range(2)),
    "led": Register(65, "B", 0, range(2)),
    "guard_enable": Register(67, "B", 0, range(2), (4,)),
    "hardware_error": Register(70, "B"),
    "d_gain": Register(80, "<H", 0, range(16_384)),
    "i_gain": Register(82, "<H", 0, range(16_384)),
    "p_gain": Register(84, "<H", 400, range(16_384)),
    "feedforward_2nd": Register(88, "<H", 0, range(16_384)),
    "feedforward_1st": Register(90, "<H", 0, range(16_384)),
    "bus_watchdog": Register(98, "B", 0, range(128)),
    "goal_pwm": Register(100, "<h", 885, range(-885, 886)),
    "goal_current": Register(102, "<h", 1750, range(-1750, 1751)),
    "profile_acceleration": Register(108, "<i", 0, range(32_768)),
    "profile_velocity": Register(112, "<i", 0, range(32_768)),
    "goal": Register(116, "<i", 0, range(4096)),
    "pwm": Register(124, "<h"),
    "current": Register(126, "<h"),
    "velocity": Register(128, "<i"),
    "position": Register(132, "<i"),
    "voltage": Register(144, "<H"),
    "temperature": Register(146, "B", 32),
}

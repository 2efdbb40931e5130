"""An XL330 and the IMU board, each a control table. Figures are from ROBOTIS's e-Manual."""

import math
import struct
from dataclasses import dataclass

from duckboard.bodies.body import Floats
from tools.emulated_bus.packets import ALERT, Error

BAUDS = (9_600, 57_600, 115_200, 1_000_000, 2_000_000, 3_000_000, 4_000_000)
INPUT_VOLTAGE_ERROR = 0x01
OVERLOAD_ERROR = 0x20

_TABLE_SIZE = 228
_RAM_START = 64
_COUNTS_PER_RAD = 4096 / math.tau
_COUNTS_PER_RAD_S = 60 / math.tau / 0.229
_GYRO_COUNTS_PER_RAD_S = math.degrees(1) / 0.0175


@dataclass(frozen=True)
class Register:
    address: int
    layout: str
    factory: int = 0
    writable: range | None = None


REGISTERS = {
    "model": Register(0, "<H", 1200),
    "firmware": Register(6, "B", 52),
    "id": Register(7, "B", 1, range(253)),
    "baud_rate": Register(8, "B", 1, range(len(BAUDS))),
    "return_delay": Register(9, "B", 250, range(255)),
    "operating_mode": Register(11, "B", 3),
    "homing_offset": Register(20, "<i", 0, range(-1_044_479, 1_044_480)),
    "max_voltage": Register(32, "<H", 70, range(31, 71)),
    "pwm_slope": Register(62, "B", 140, range(1, 256)),
    "shutdown": Register(63, "B", 53, range(256)),
    "torque": Register(64, "B", 0, range(2)),
    "hardware_error": Register(70, "B"),
    "d_gain": Register(80, "<H", 0, range(16_384)),
    "i_gain": Register(82, "<H", 0, range(16_384)),
    "p_gain": Register(84, "<H", 400, range(16_384)),
    "goal": Register(116, "<i", 0, range(4096)),
    "current": Register(126, "<h"),
    "velocity": Register(128, "<i"),
    "position": Register(132, "<i"),
    "voltage": Register(144, "<H"),
    "temperature": Register(146, "B", 32),
}
_NAMES = {register.address: name for name, register in REGISTERS.items()}


class Device:
    """Registers are read and set by name, as in `servo["torque"]`, with no check."""

    def __init__(self) -> None:
        self.table = bytearray(_TABLE_SIZE)
        self.plugged = True

    def __getitem__(self, name: str) -> int:
        register = REGISTERS[name]
        return int(struct.unpack_from(register.layout, self.table, register.address)[0])

    def __setitem__(self, name: str, value: int) -> None:
        register = REGISTERS[name]
        packed = struct.pack(register.layout, value)
        self.table[register.address : register.address + len(packed)] = packed

    @property
    def alert(self) -> int:
        return ALERT if self["hardware_error"] else 0

    def hears(self, baud: int) -> bool:
        return self.plugged and BAUDS[self["baud_rate"]] == baud

    def read(self, address: int, size: int) -> tuple[int, bytes]:
        if address + size > len(self.table):
            return Error.ACCESS | self.alert, b""
        return self.alert, bytes(self.table[address : address + size])

    def write(self, address: int, data: bytes) -> Error:
        return Error.ACCESS

    def restart(self) -> None:
        pass


class Servo(Device):
    """Factory-fresh. `horn_offset` is the homing offset that its place in the robot calls for."""

    def __init__(self, horn_offset: int, volts: float) -> None:
        super().__init__()
        self.horn_offset = horn_offset
        self.angle = 0.0
        for name, register in REGISTERS.items():
            self[name] = register.factory
        self.supply(volts)

    @property
    def goal_angle(self) -> float:
        return (self["goal"] - self._shift) / _COUNTS_PER_RAD - math.pi

    @property
    def _shift(self) -> int:
        return self["homing_offset"] - self.horn_offset

    def sense(self, angle: float, velocity: float, current_ma: float) -> None:
        self.angle = angle
        position = round((angle + math.pi) * _COUNTS_PER_RAD) + self._shift
        motion = round(current_ma), round(velocity * _COUNTS_PER_RAD_S), position
        struct.pack_into("<hii", self.table, REGISTERS["current"].address, *motion)

    def supply(self, volts: float) -> None:
        self["voltage"] = round(volts * 10)
        if self["voltage"] > self["max_voltage"]:
            self.latch(INPUT_VOLTAGE_ERROR)

    def latch(self, error: int) -> None:
        self["hardware_error"] |= error
        if error & self["shutdown"]:
            self["torque"] = 0

    def restart(self) -> None:
        for name in ("torque", "hardware_error", "d_gain", "i_gain", "p_gain"):
            self[name] = REGISTERS[name].factory
        self.sense(self.angle, 0, 0)
        self["goal"] = self["position"]
        self.supply(self["voltage"] / 10)

    def write(self, address: int, data: bytes) -> Error:
        values, offset = {}, 0
        while offset < len(data):
            name = _NAMES.get(address + offset)
            if name is None or (allowed := REGISTERS[name].writable) is None:
                return Error.ACCESS
            layout = REGISTERS[name].layout
            if offset + struct.calcsize(layout) > len(data):
                return Error.DATA_LENGTH
            (values[name],) = struct.unpack_from(layout, data, offset)
            if values[name] not in allowed:
                return Error.DATA_LIMIT if name == "goal" else Error.DATA_RANGE
            offset += struct.calcsize(layout)
        if address < _RAM_START and self["torque"]:
            return Error.ACCESS
        if values.get("torque") and self["hardware_error"] & self["shutdown"]:
            return Error.RESULT_FAIL
        self.table[address : address + len(data)] = data
        return Error.NONE


class ImuBoard(Device):
    def __init__(self, device_id: int, board: str) -> None:
        super().__init__()
        self["id"], self["baud_rate"], self["firmware"] = device_id, 3, 52
        self.frozen = False
        self._turned = board == "zero3"
        self._noise = 0

    def sense(self, gyro: Floats, quat: Floats) -> None:
        """Take the trunk's motion, as the sensor sees it from its mount."""
        if self.frozen:
            return
        rate_x, rate_y, rate_z = (gyro * _GYRO_COUNTS_PER_RAD_S).tolist()
        w, x, y, z = quat.tolist()
        if self._turned:  # the trunk's axes are the sensor's (+z, +y, -x)
            rate_x, rate_z = -rate_z, rate_x
            w, x, y, z = (part * math.sqrt(0.5) for part in (w - y, x - z, y + w, z + x))
        if w < 0:
            x, y, z = -x, -y, -z
        # A live sensor is never quite still or level. Without this it would read as frozen.
        self._noise ^= 1
        rates = (rate_x + self._noise, rate_y, rate_z)
        counts = (min(max(round(rate), -32_768), 32_767) for rate in rates)
        struct.pack_into("<3h3e", self.table, 124, *counts, x or 1e-6, y, z)

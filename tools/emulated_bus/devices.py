"""An XL330 and the IMU board, each a control table."""

import math
import struct

import numpy as np

from duckboard.bodies.body import Floats
from duckboard.bodies.twin.servo import OHMS
from duckboard.robot.kinematics import from_angles, multiply, rotate
from duckboard.robot.links import NOMINAL_VOLTS
from tools.emulated_bus.mechanics import Drive
from tools.emulated_bus.packets import ALERT, Error
from tools.emulated_bus.registers import BAUDS, GUARD_FIRMWARES, RAM_START, REGISTERS, TABLE_SIZE

INPUT_VOLTAGE_ERROR = 0x01
OVERHEATING_ERROR = 0x04
OVERLOAD_ERROR = 0x20

_FAST_SYNC_READ_FIRMWARE = 46
_CURRENT_MODE, _VELOCITY_MODE, _CURRENT_POSITION_MODE, _PWM_MODE = 0, 1, 5, 16
_FAR_RAD = 100.0
_FULL_PWM = 885
_COUNTS_PER_RAD = 4096 / math.tau
_COUNTS_PER_RAD_S = 60 / math.tau / 0.229
_GYRO_COUNTS_PER_RAD_S = math.degrees(1) / 0.0175


_NAMES = {register.address: name for name, register in REGISTERS.items()}
_RAM = [_NAMES[address] for address in _NAMES if RAM_START <= address < REGISTERS["goal"].address]


class Device:
    """Registers are read and set by name, as in `servo["torque"]`, with no check."""

    def __init__(self) -> None:
        self.table = bytearray(TABLE_SIZE)
        self.plugged = True
        self.loss = 0.0
        """The share of packets that it does not hear."""
        self.garbling = 0.0
        """The share of its replies that have a bad checksum."""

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

    @property
    def has_fast_sync_read(self) -> bool:
        return self["firmware"] >= _FAST_SYNC_READ_FIRMWARE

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
        self.horn_error = 0.0
        """What it reads, less what the mechanics give. The twin has its own figure for this."""
        self.idle_ma = 0.0
        self.angle = 0.0
        for name, register in REGISTERS.items():
            self[name] = register.factory
        self.supply(volts)

    @property
    def has_fast_sync_read(self) -> bool:
        return super().has_fast_sync_read or self["firmware"] in GUARD_FIRMWARES

    @property
    def _zero(self) -> int:
        return 2048 + self["homing_offset"] - self._direction * self.horn_offset

    @property
    def _direction(self) -> int:
        return -1 if self["drive_mode"] & 1 else 1

    def drive(self) -> Drive | None:
        mode = self["operating_mode"]
        if not (self.plugged and self["torque"]) or mode == _VELOCITY_MODE:
            return None
        goal = self._direction * (self["goal"] - self._zero) / _COUNTS_PER_RAD - self.horn_error
        duty = min(abs(self["goal_pwm"]), self["pwm_limit"]) / _FULL_PWM
        if self["firmware"] in GUARD_FIRMWARES or mode in (_CURRENT_MODE, _CURRENT_POSITION_MODE):
            # The limit is on the supply's current, which at a stall goes with the duty's square.
            amps = min(abs(self["goal_current"]), self["current_limit"]) / 1000
            duty = min(duty, math.sqrt(amps * OHMS / NOMINAL_VOLTS))
        if mode in (_CURRENT_MODE, _PWM_MODE):
            goal = _FAR_RAD
        return Drive(goal, self["p_gain"], duty)

    def sense(self, angle: float, velocity: float, current_ma: float, duty: float = 0.0) -> None:
        """The current is the supply's."""
        self.angle, sign = angle, self._direction
        current_ma += self.idle_ma
        motion = (
            round(sign * duty * _FULL_PWM),
            round(sign * (-current_ma if duty < 0 else current_ma)),
            round(sign * velocity * _COUNTS_PER_RAD_S),
            round(sign * (angle + self.horn_error) * _COUNTS_PER_RAD) + self._zero,
        )
        struct.pack_into("<hhii", self.table, REGISTERS["pwm"].address, *motion)

    def heat(self, celsius: int) -> None:
        self["temperature"] = celsius
        if celsius >= self["temperature_limit"]:
            self.latch(OVERHEATING_ERROR)

    def supply(self, volts: float) -> None:
        self["voltage"] = round(volts * 10)
        if self["voltage"] > self["max_voltage"]:
            self.latch(INPUT_VOLTAGE_ERROR)

    def latch(self, error: int) -> None:
        self["hardware_error"] |= error
        if error & self["shutdown"]:
            self["torque"] = 0

    def restart(self) -> None:
        for name in _RAM:
            self[name] = REGISTERS[name].factory
        self["goal_pwm"], self["goal_current"] = self["pwm_limit"], self["current_limit"]
        self.sense(self.angle, 0, 0)
        self["goal"] = self["position"]
        self.supply(self["voltage"] / 10)

    def write(self, address: int, data: bytes) -> Error:
        values, offset = {}, 0
        while offset < len(data):
            name = _NAMES.get(address + offset)
            if name is None or (allowed := REGISTERS[name].writable) is None:
                return Error.ACCESS
            if (only := REGISTERS[name].firmwares) and self["firmware"] not in only:
                return Error.ACCESS
            if name == "goal":
                allowed = range(self["min_position"], self["max_position"] + 1)
            layout = REGISTERS[name].layout
            if offset + struct.calcsize(layout) > len(data):
                return Error.DATA_LENGTH
            (values[name],) = struct.unpack_from(layout, data, offset)
            if values[name] not in allowed:
                return Error.DATA_LIMIT if name == "goal" else Error.DATA_RANGE
            offset += struct.calcsize(layout)
        if address < RAM_START and self["torque"]:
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
        self.tilt = (0.0, 0.0)
        """How far it is from level on a level trunk: roll and pitch, in rad."""
        self._turned = board == "zero3"
        self._noise = 0

    def jitter(self) -> None:
        """Call it for each read. A live sensor is never quite still, and one that is, is frozen."""
        self._noise ^= 1

    def sense(self, gyro: Floats, quat: Floats) -> None:
        """Take the trunk's motion, as the sensor sees it from its mount."""
        if self.frozen:
            return
        if any(self.tilt):
            w, x, y, z = tilt = from_angles(*self.tilt)
            gyro = np.array(rotate((w, -x, -y, -z), tuple(gyro)))
            quat = np.array(multiply(tuple(quat), tilt))
        rate_x, rate_y, rate_z = (gyro * _GYRO_COUNTS_PER_RAD_S).tolist()
        w, x, y, z = quat.tolist()
        if self._turned:  # the trunk's axes are the sensor's (+z, +y, -x)
            rate_x, rate_z = -rate_z, rate_x
            w, x, y, z = (part * math.sqrt(0.5) for part in (w - y, x - z, y + w, z + x))
        if w < 0:
            x, y, z = -x, -y, -z
        rates = (rate_x + self._noise, rate_y, rate_z)
        counts = (min(max(round(rate), -32_768), 32_767) for rate in rates)
        # A live sensor is never quite level: three zeros mean that it has no orientation yet.
        struct.pack_into("<3h3e", self.table, 124, *counts, x if abs(x) > 1e-6 else 1e-6, y, z)

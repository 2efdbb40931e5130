"""The robot behind the registers: its devices, and mechanics that give them something to sense."""

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Sample
from tools.emulated_bus.devices import Device, ImuBoard, Servo
from tools.emulated_bus.mechanics import Mechanics
from tools.emulated_bus.physics import TwinMechanics

_KNEE_OFFSETS = {13: -512, 23: -512}


class Duck:
    """`servos` are keyed by the id that each joint should have, whatever its servo has now."""

    def __init__(self, mechanics: Mechanics, board: str) -> None:
        self.mechanics = mechanics
        self.battery_ohms = 0.0
        self.imu = ImuBoard(robot.IMU_ID, board)
        self.servos: dict[int, Servo] = {}
        self._sample = Sample()
        for servo_id in robot.SERVO_IDS:
            servo = self.servos[servo_id] = Servo(_KNEE_OFFSETS.get(servo_id, 0), mechanics.volts)
            servo["id"], servo["baud_rate"], servo["return_delay"] = servo_id, 3, 0
            servo["homing_offset"] = servo.horn_offset
            servo["pwm_slope"], servo["shutdown"], servo["current_limit"] = 255, 52, 1000
        self.sense()
        for servo in self.servos.values():
            servo.restart()

    @property
    def devices(self) -> dict[int, Device]:
        return {robot.IMU_ID: self.imu, **self.servos}

    def fit_new_servo(self, servo_id: int) -> None:
        old = self.servos[servo_id]
        new = self.servos[servo_id] = Servo(old.horn_offset, self.mechanics.volts)
        new.angle = old.angle
        new.restart()
        if isinstance(self.mechanics, TwinMechanics):
            self.mechanics.renew(robot.SERVO_IDS.index(servo_id))

    def set_battery(self, volts: float) -> None:
        self.mechanics.volts = volts
        self._supply()

    def sense(self) -> None:
        sample = self._sample
        self.mechanics.read(sample)
        self.imu.sense(sample.gyro, sample.quat)
        columns = sample.positions, sample.velocities, sample.currents_ma, self.mechanics.duties
        joints = np.array(columns).T.tolist()
        for servo, motion in zip(self.servos.values(), joints, strict=True):
            servo.sense(*motion)
        self._supply()

    def move(self, goals_written: bool = False) -> None:
        self.mechanics.drive([servo.drive() for servo in self.servos.values()], goals_written)

    def _supply(self) -> None:
        amps = float(np.abs(self._sample.currents_ma).sum()) / 1000
        volts = self.mechanics.supply(max(0, self.mechanics.volts - self.battery_ohms * amps))
        counts = round(max(0, volts) * 10)
        for servo in self.servos.values():
            if servo["voltage"] != counts:
                servo.supply(counts / 10)

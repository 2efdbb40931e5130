"""The robot behind the registers: its devices, and a body that gives them something to sense."""

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Body, Sample
from tools.emulated_bus.devices import Device, ImuBoard, Servo

_KNEE_OFFSETS = {13: -512, 23: -512}


class Duck:
    """`servos` are keyed by the id that each joint should have, whatever its servo has now."""

    def __init__(self, body: Body, board: str) -> None:
        self.body = body
        self.volts = 7.4
        self.imu = ImuBoard(robot.IMU_ID, board)
        self.servos: dict[int, Servo] = {}
        self._sample = Sample()
        self._applied: tuple[bool, int] | None = None
        body.connect()
        for servo_id in robot.SERVO_IDS:
            servo = self.servos[servo_id] = Servo(_KNEE_OFFSETS.get(servo_id, 0), self.volts)
            servo["id"], servo["baud_rate"], servo["return_delay"] = servo_id, 3, 0
            servo["homing_offset"] = servo.horn_offset
            servo["pwm_slope"], servo["shutdown"] = 255, 52
        self.sense()
        for servo in self.servos.values():
            servo.restart()

    @property
    def devices(self) -> dict[int, Device]:
        return {robot.IMU_ID: self.imu, **self.servos}

    def fit_new_servo(self, servo_id: int) -> None:
        old = self.servos[servo_id]
        new = self.servos[servo_id] = Servo(old.horn_offset, self.volts)
        new.angle = old.angle
        new.restart()

    def set_battery(self, volts: float) -> None:
        self.volts = volts
        for servo in self.servos.values():
            servo.supply(volts)

    def sense(self) -> None:
        sample = self._sample
        self.body.read(sample)
        self.imu.sense(sample.gyro, sample.quat)
        joints = np.stack([sample.positions, sample.velocities, sample.currents_ma], 1).tolist()
        for servo, motion in zip(self.servos.values(), joints, strict=True):
            servo.sense(*motion)

    def move(self) -> None:
        """A body has one torque switch and one gain, so a lone limp joint is left where it is."""
        servos = self.servos.values()
        driven = [servo for servo in servos if servo.plugged and servo["torque"]]
        wanted = bool(driven), driven[0]["p_gain"] if driven else 0
        if wanted != self._applied:
            self.body.set_torque(wanted[0])
            self.body.set_gain(wanted[1])
            self._applied = wanted
        targets = [servo.goal_angle if servo in driven else servo.angle for servo in servos]
        self.body.write(np.array(targets))

"""A body with no physics, for trying the agent anywhere."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from duckboard import robot
from duckboard.bodies.body import Floats, Sample, Vitals, WrongSetting
from duckboard.robot.links import JOINT_RANGES

NOMINAL_VOLTS = 7.4
ROOM_WARM_C = 32.0
_MOST_STEP_RAD = 0.03  # in one read, which is 1.5 rad/s
# A real robot rests up to 0.2 rad outside the ranges.
_STOPS = np.add(JOINT_RANGES, (-0.2, 0.2)).T


class FakeBody:
    """Stands upright at the home pose. With torque on, its joints are at their targets at once."""

    kind = "fake"
    real = False
    pseudo_terminal = False
    bus_status = None

    def __init__(self) -> None:
        self.sample = Sample()
        self.sample.positions[:] = robot.HOME_POSE
        self.sample.imu_ready = True
        self.torque = False
        self.gain: int | None = None
        self.vitals = Vitals(NOMINAL_VOLTS, (ROOM_WARM_C,) * robot.JOINT_COUNT)

    def connect(self) -> tuple[WrongSetting, ...]:
        return ()

    def read(self, sample: Sample) -> None:
        own = self.sample
        sample.values[...] = own.values
        sample.has_currents = own.has_currents
        sample.imu_ready = own.imu_ready
        sample.imu_frozen = own.imu_frozen
        sample.stale_blocks = own.stale_blocks
        sample.consecutive_stale_blocks = own.consecutive_stale_blocks

    def read_vitals(self) -> Vitals:
        return self.vitals

    def write(self, targets: Floats) -> None:
        if self.torque:
            self.sample.positions[...] = targets

    def set_gain(self, gain: int) -> None:
        self.gain = gain

    def set_torque(self, on: bool) -> None:
        self.torque = on

    def reboot(self, servo_ids: Sequence[int]) -> None:
        errors = self.vitals.hardware_errors
        kept = {servo_id: errors[servo_id] for servo_id in errors.keys() - servo_ids}
        self.vitals = replace(self.vitals, hardware_errors=kept)

    def close(self) -> None:
        pass


class SlowFakeBody(FakeBody):
    """Its joints take time to follow a quick move, and they have stops.

    A trained gait thrashes on joints that follow at once, and would be stopped as a runaway.
    """

    def __init__(self) -> None:
        super().__init__()
        self._goals = self.sample.positions.copy()

    def read(self, sample: Sample) -> None:
        self.move()
        super().read(sample)

    def write(self, targets: Floats) -> None:
        self._goals[...] = targets

    def move(self) -> None:
        positions = self.sample.positions
        most = _MOST_STEP_RAD if self.torque else 0
        reached = np.clip(np.clip(self._goals, *_STOPS), positions - most, positions + most)
        self.sample.velocities[...] = (reached - positions) * robot.CONTROL_HZ
        positions[...] = reached

"""The twin as the agent's body."""

from collections.abc import Sequence

import numpy as np

from duckboard import robot
from duckboard.bodies.body import BodyFault, Floats, Sample, Vitals, WrongSetting
from duckboard.bodies.fake import ROOM_WARM_C
from duckboard.bodies.twin.model import TwinModelFault
from duckboard.bodies.twin.physics import Twin


class TwinBody:
    """Each write advances the physics by one tick, so it keeps whatever time the loop keeps.

    A tick that a busy workstation misses is therefore no fall.
    """

    kind = "twin"
    real = False
    pseudo_terminal = False
    bus_status = None

    def __init__(self, twin: Twin | None = None) -> None:
        self.twin = twin or Twin()

    def connect(self) -> tuple[WrongSetting, ...]:
        return ()

    def read(self, sample: Sample) -> None:
        self.twin.read(sample)

    def read_vitals(self) -> Vitals:
        return Vitals(self.twin.figures.volts, (ROOM_WARM_C,) * robot.JOINT_COUNT)

    def write(self, targets: Floats) -> None:
        self.twin.set_targets(targets)
        try:
            self.twin.tick()
        except TwinModelFault as fault:
            raise BodyFault(
                fault.message, expected=fault.expected, found=fault.found, fix=fault.fix
            ) from fault

    def set_gain(self, gain: int) -> None:
        self.twin.set_gain(gain)

    def set_torque(self, on: bool) -> None:
        self.twin.set_torque(on)

    def reboot(self, servo_ids: Sequence[int]) -> None:
        """A servo comes back with its torque off."""
        self.twin.set_torque(self.twin.powered & ~np.isin(robot.SERVO_IDS, servo_ids))

    def let_go(self) -> None:
        """The twin sees only targets, and a policy's first ones may be the home pose."""
        if self.twin.held:
            self.twin.let_go()

    @property
    def fallen(self) -> bool:
        return self.twin.down

    def stand_up(self) -> None:
        self.twin.place("held")

    def close(self) -> None:
        pass

"""What the servos move and sense."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Body, Floats, Sample
from duckboard.robot.links import NOMINAL_VOLTS


class Drive(NamedTuple):
    """What one powered servo asks of its joint."""

    goal: float
    gain: int
    duty_limit: float
    """The share of the supply's voltage that its limits allow."""


class Mechanics(Protocol):
    volts: float
    """The battery's, at rest."""
    duties: Floats
    """Each servo's PWM at the last read, from -1 to 1."""

    def read(self, sample: Sample) -> None: ...

    def supply(self, volts: float) -> float:
        """Feed the motors with this, and give what their load leaves of it."""

    def drive(self, drives: Sequence[Drive | None], goals_written: bool) -> None:
        """One for each joint. None is a limp one."""

    def close(self) -> None: ...


class BodyMechanics:
    """A body has one torque switch and one gain, so a lone limp joint is left where it is."""

    def __init__(self, body: Body) -> None:
        self.volts, self.duties = NOMINAL_VOLTS, np.zeros(robot.JOINT_COUNT)
        self._body = body
        self._angles: list[float] = []
        self._applied: tuple[bool, int] | None = None
        body.connect()

    def read(self, sample: Sample) -> None:
        self._body.read(sample)
        self._angles = sample.positions.tolist()

    def supply(self, volts: float) -> float:
        return volts

    def drive(self, drives: Sequence[Drive | None], goals_written: bool) -> None:
        if not goals_written:  # a simulator in lockstep takes each write for a tick
            return
        wanted = next(((True, drive.gain) for drive in drives if drive), (False, 0))
        if wanted != self._applied:
            self._body.set_torque(wanted[0])
            self._body.set_gain(wanted[1])
            self._applied = wanted
        pairs = zip(drives, self._angles, strict=True)
        self._body.write(np.array([drive.goal if drive else angle for drive, angle in pairs]))

    def close(self) -> None:
        self._body.close()

"""How the robot stops on purpose: when its stride is over, and what is to follow."""

import math

from msgspec import Struct

from duckboard.bodies.body import Sample
from duckboard.control.commands import STANDING_TWIST, Order, Vector
from duckboard.control.motions import ticks_in
from duckboard.control.phases import PhaseEvent

# A gait that steps on the spot is never still, and a change between two steps is safe enough.
# A trained walk goes on stepping for up to 2 s after its twist is withdrawn.
LONGEST_STOP_S = 2.5
_STILL_S = 0.1
_STILL_TRUNK_RAD_S = 0.5
_STILL_JOINT_RAD_S = 1.0

_POWERS_OFF = frozenset({PhaseEvent.SHUTDOWN, PhaseEvent.BATTERY_EMPTY})
LIES_DOWN = _POWERS_OFF | {PhaseEvent.REST, PhaseEvent.REBOOT, PhaseEvent.SERVO_HOT}


class Ending(Struct, frozen=True):
    """All that has been asked to follow the stop. With nothing, torque stays on."""

    causes: tuple[PhaseEvent, ...] = ()
    reboot: tuple[int, ...] = ()

    @property
    def lowers(self) -> bool:
        return not LIES_DOWN.isdisjoint(self.causes)

    @property
    def powers_off(self) -> PhaseEvent | None:
        return next((cause for cause in self.causes if cause in _POWERS_OFF), None)

    @property
    def exits(self) -> bool:
        return PhaseEvent.EXIT in self.causes

    def joined_by(self, order: Order) -> "Ending":
        causes = dict.fromkeys((*self.causes, order.event))
        return Ending(tuple(causes), tuple(sorted({*self.reboot, *order.servo_ids})))

    def servos_to_reboot(self, latched: tuple[int, ...]) -> tuple[int, ...]:
        """robotd's rest reboots every servo. Only one that has latched an error gains by it."""
        rests = PhaseEvent.REST in self.causes
        return tuple(sorted({*self.reboot, *latched})) if rests else self.reboot


class Stride:
    def __init__(self, hz: int) -> None:
        self._longest, self._still_after = ticks_in(LONGEST_STOP_S, hz), ticks_in(_STILL_S, hz)
        self._ticks = self._still_ticks = 0

    def restart(self) -> None:
        self._ticks = self._still_ticks = 0

    def has_ended(self, sample: Sample, twist: Vector, in_skill: bool) -> bool:
        """Asked once a tick while the robot stops."""
        still = (
            not in_skill
            and math.hypot(*twist) <= STANDING_TWIST / 2
            and math.hypot(*sample.gyro.tolist()) < _STILL_TRUNK_RAD_S
            and max(map(abs, sample.velocities.tolist())) < _STILL_JOINT_RAD_S
        )
        self._still_ticks = self._still_ticks + 1 if still else 0
        self._ticks += 1
        return self._still_ticks >= self._still_after or self._ticks > self._longest

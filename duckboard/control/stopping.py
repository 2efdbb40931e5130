"""How the robot stops on purpose: when its stride is over, and what is to follow."""

import math
from dataclasses import dataclass

from duckboard.bodies.body import Sample
from duckboard.control.commands import STANDING_TWIST, Order, Vector
from duckboard.control.motions import ticks_in
from duckboard.control.phases import PhaseEvent

# A gait that steps on the spot is never still, and a change between two steps is safe enough.
LONGEST_STOP_S = 1.5
_STILL_S = 0.1
_STILL_TRUNK_RAD_S = 0.5
_STILL_JOINT_RAD_S = 1.0

_POWERS_OFF = frozenset({PhaseEvent.SHUTDOWN, PhaseEvent.BATTERY_EMPTY})
LIES_DOWN = _POWERS_OFF | {PhaseEvent.REST, PhaseEvent.REBOOT, PhaseEvent.SERVO_HOT}


@dataclass(frozen=True)
class Ending:
    """All that has been asked to follow the stop. With nothing, torque stays on."""

    lowers: bool = False
    powers_off: PhaseEvent | None = None
    reboot: tuple[int, ...] = ()
    clears_errors: bool = False
    exits: bool = False

    def joined_by(self, order: Order) -> "Ending":
        return Ending(
            lowers=self.lowers or order.event in LIES_DOWN,
            powers_off=self.powers_off or (order.event if order.event in _POWERS_OFF else None),
            reboot=tuple(sorted({*self.reboot, *order.servo_ids})),
            clears_errors=self.clears_errors or order.event is PhaseEvent.REST,
            exits=self.exits or order.event is PhaseEvent.EXIT,
        )

    def servos_to_reboot(self, latched: tuple[int, ...]) -> tuple[int, ...]:
        """robotd's rest reboots every servo. Only one that has latched an error gains by it."""
        return tuple(sorted({*self.reboot, *latched})) if self.clears_errors else self.reboot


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

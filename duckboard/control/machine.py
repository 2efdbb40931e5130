"""The state machine: it takes each event through the table of phases, and enters the next."""

import math
from dataclasses import dataclass

from duckboard.bodies.body import Vitals
from duckboard.config.settings import Settings
from duckboard.control.battery import Battery
from duckboard.control.commands import STANDING_TWIST, Commands, Order, SmoothedCommands
from duckboard.control.driver import Driver
from duckboard.control.falls import Falls
from duckboard.control.frame import Frame
from duckboard.control.heat import overheating
from duckboard.control.motions import Motion, MotionTable
from duckboard.control.phases import (
    BALANCING,
    FADING,
    HOLDING,
    HOMED,
    HOMING,
    IDLE,
    LIMP_FALL,
    LIMP_POSE,
    PICKED_UP,
    READY,
    RELAXED,
    RESTING,
    RULES,
    SITTING_DOWN,
    SOFT,
    STARTING,
    STOPPING,
    Event,
    Phase,
    Trouble,
)
from duckboard.control.pickup import PickupWatch
from duckboard.control.runaway import RunawayGuard
from duckboard.control.stopping import LIES_DOWN, Ending, Stride
from duckboard.control.targets import Targets

_MID_SEQUENCE = frozenset({HOMING, LIMP_FALL, LIMP_POSE, STOPPING, SITTING_DOWN})
_LEFT_ALONE = IDLE | {FADING}


@dataclass(frozen=True, eq=False)
class Torque:
    """Compared by identity, so that the same wish twice is sent to the servos twice."""

    on: bool
    reboot: tuple[int, ...] = ()


class StateMachine:
    """All that changes the phase. `Controller` adds what each phase does on a tick."""

    def __init__(self, settings: Settings) -> None:
        self._hz = hz = settings.control.hz
        self._safety, self._guards = settings.safety, settings.duckboard.guards
        self.commands = Commands(self._guards)
        self.offered: MotionTable | None = None
        self.motions: MotionTable | None = None
        self.pickup: PickupWatch | None = None
        self.frame = Frame()
        self.targets = Targets(self.frame.targets)
        self.smoothed = SmoothedCommands(settings)
        self.battery = Battery()
        self.falls = Falls(settings.safety, hz)
        self.driver = Driver(self.frame, self.targets, self.battery, hz)
        self.sequencer = self.driver.sequencer
        self._runaway = RunawayGuard(self._guards, self.falls, hz)
        self._stride = Stride(hz)

        self.phase: Phase = HOLDING
        self.stepped: Motion | None = None
        """The motion whose network set this tick's targets."""
        self.gain = self._holding_gain = self._fading_from = settings.policy.gain
        self.torque: Torque | None = None
        """What the servos should be told. With None, torque is left as it is."""
        self.trouble: Trouble | None = None
        self.ending: Ending | None = None
        self.shut_down: Event | None = None
        """Why the board should now power off."""
        self.may_exit = False
        """The robot has come to rest after an EXIT. It obeys no later enable."""
        self._ticks = 0  # in this phase
        self._latched: tuple[int, ...] = ()
        self._blind_since: float | None = None
        self._has_sensed = self._oriented = self._newly_enabled = False

    @property
    def homed(self) -> bool:
        return self.phase in HOMED

    @property
    def moving(self) -> str | None:
        """Why a restart now would drop the robot."""
        phase, waiting = self.phase, {order.event for order in self.commands.orders.copy()}
        starting = phase is STARTING or bool(waiting & {Event.ENABLE, Event.INIT})
        if self.ending or waiting & LIES_DOWN:
            return "the robot is lying down"
        if self.falls.fallen:
            return None
        if phase is LIMP_FALL:
            return "the robot is falling"
        if phase in (HOMING, LIMP_POSE) or (starting and self._blind_since is None):
            return "the robot is ramping home"
        descending = (
            phase in BALANCING and self.motions and self.sequencer.is_settling(self.motions)
        )
        if self.sequencer.busy or self.commands.skills or descending:
            return "the robot is in a skill"
        walking = phase in BALANCING and math.hypot(*self.smoothed.twist) > STANDING_TWIST
        return "the robot is walking" if walking else None

    def take_vitals(self, vitals: Vitals) -> None:
        """Called about once a second."""
        self._latched = tuple(vitals.hardware_errors)
        self.battery.measure(vitals.volts)
        if self.battery.empty and self._safety.battery_empty_shutdown and not self.shut_down:
            # Once begun it goes on, since sitting lets the voltage recover.
            self._obey(Order(Event.BATTERY_EMPTY), f"the supply is at {self.battery.volts:.1f} V")
        elif self.phase is not RELAXED and (hot := overheating(vitals, self._guards.servo_rest_c)):
            self._obey(Order(Event.SERVO_HOT), hot)

    def handle(self, event: Event, detail: str = "") -> None:
        """Do what the table says. Only the tick may call this."""
        rule, motion = RULES[event], self.driver.motion
        if self.phase not in rule.moves:
            return
        if rule.message and (self.commands.granted or rule.degrades):
            name = f"the {motion.role} network ({motion.network.path.name})" if motion else ""
            culprit = (motion.role, motion.network.digest) if motion else (None, None)
            self.trouble = Trouble(
                event, rule.message.format(network=name, detail=detail), *culprit
            )
        if rule.withdraws:
            self.commands.granted = False
        phase = rule.moves[self.phase]
        if rule.message and (phase or self.phase) in _LEFT_ALONE and self.torque and self.torque.on:
            self.torque = None  # torque that is still on its way must not come late
        if phase:
            self._enter(phase)

    def _obey(self, order: Order, detail: str = "") -> None:
        event = order.event
        if event in LIES_DOWN or event is Event.EXIT:
            self.ending = (self.ending or Ending()).joined_by(order)
            self.sequencer.stay_seated()
        elif event in (Event.ENABLE, Event.INIT):
            if self.ending:
                return
            self.shut_down = None
            if self.homed:
                self.torque = Torque(on=True)  # the mouth may have lost its own
            if event is Event.ENABLE:
                self.trouble, self.falls.attempts = None, 0
                self.commands.granted = self._newly_enabled = True
            elif self.homed and self.sequencer.sitting:
                event = Event.DISABLE  # which holds the seat
        self.handle(event, detail)

    def _enter(self, phase: Phase) -> None:
        before, sequencer, targets = self.phase, self.sequencer, self.targets
        if phase is HOLDING and self.torque and not self.torque.on:
            phase = RELAXED
        self.phase, self._ticks = phase, 0
        self.commands.skills.clear()
        self._stride.restart()
        self.falls.begin_attempt()
        if phase in BALANCING and before in BALANCING:
            return
        self.driver.stop()
        self._runaway.restart()
        if self.pickup and phase is not PICKED_UP and before is not PICKED_UP:
            self.pickup.forget()
        if phase not in HOMED and phase not in (HOMING, RESTING):
            sequencer.sitting = False
        if phase is READY and sequencer.sitting:
            targets.keep_off_stops()
        elif phase in (HOLDING, SOFT, STARTING, LIMP_FALL, LIMP_POSE, FADING) or (
            phase is READY and before in BALANCING
        ):
            # A policy's targets can be far from the joints, and would go on pulling.
            self._follow_joints()
        targets.begin_ramp()
        if phase is FADING:
            self._fading_from = self.gain
        elif phase in (SOFT, LIMP_FALL):
            self.gain = self._safety.gain_limp
        elif phase is LIMP_POSE:
            self.gain = self._safety.limp_fall_pose_gain
        elif phase not in (PICKED_UP, RESTING):
            self.gain = self._holding_gain
        if phase is RELAXED:
            ending = self.ending or Ending()
            self.torque = Torque(on=False, reboot=ending.servos_to_reboot(self._latched))
            # In this order, so that the socket always finds one of the two.
            self.shut_down = ending.powers_off or self.shut_down
            self.ending = Ending(exits=True) if ending.exits else None

    def _consider_offer(self) -> None:
        new, old, motion = self.offered, self.motions, self.driver.motion
        assert new
        if old and old.networks and self.phase in _MID_SEQUENCE:
            same = old.networks == new.networks and old.policy.mode == new.policy.mode
            if not same or self.phase is STOPPING:
                return
        if old and motion and not new.continues(motion, old):
            self.handle(Event.CHANGE)
        else:
            self._take_offer()

    def _take_offer(self) -> None:
        self.motions = new = self.offered
        assert new
        self._holding_gain = new.policy.gain
        self.smoothed.limit_acceleration(new.policy.accel_limits)
        if self.phase in (RELAXED, HOLDING, READY):
            self.gain = self._holding_gain
        if not new.walk:
            self.handle(Event.NO_POLICY)
        elif self.sequencer.sitting and not new.sit:
            self.handle(Event.SEAT_LOST)

    def _go_on_ending(self, ending: Ending) -> None:
        if self.phase is RELAXED and ending.lowers:
            self.handle(Event.LOWERED)
        elif self.phase in BALANCING:
            pass  # the policy stops the robot, and sits it down
        elif ending.lowers:
            self.handle(Event.LOWER)
        else:
            settling = self.phase is READY and not self.sequencer.sitting and self._oriented
            if self.phase not in IDLE and self.phase is not READY:
                self.handle(Event.DISABLE)
            elif not (settling and self.targets.distance_from_home()):
                self.may_exit = True

    def _follow_joints(self, _now: float = 0) -> None:
        if self._has_sensed:
            self.targets.set(self.frame.sample.positions)

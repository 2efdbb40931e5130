"""One tick of control: events go through the table of phases, then the phase sets the targets."""

import math
from collections import deque
from collections.abc import Callable

from msgspec import Struct

from duckboard import robot
from duckboard.bodies.body import Floats, Vitals
from duckboard.config.settings import Settings
from duckboard.control import poses
from duckboard.control.commands import STANDING_TWIST, Commands, Order, SmoothedCommands
from duckboard.control.driver import Driver
from duckboard.control.falls import Falls
from duckboard.control.frame import Frame
from duckboard.control.joint_range import range_faults
from duckboard.control.motions import Motion, MotionTable, ticks_in
from duckboard.control.phases import (
    BALANCING,
    DRIVING,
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
    Phase,
    PhaseEvent,
    Trouble,
)
from duckboard.control.pickup import PickupWatch
from duckboard.control.poses import Posture, judge_posture
from duckboard.control.ramp import Ramp
from duckboard.control.runaway import RunawayGuard
from duckboard.control.stopping import LIES_DOWN, Ending, Stride
from duckboard.control.targets import Targets
from duckboard.control.vitals import Battery, overheating
from duckboard.errors import RobotFault

HOME_RAMP_S = 2.0
REST_RAMP_S = 1.0  # the seat, and then the rest pose, are each held for as long
PICKUP_RAMP_S = 0.3
FADE_S = 2.0
_FADE_STEPS = 10  # each change of gain costs two more packets on the bus
# After this long with no reading, someone may have their hands in the robot.
OUTAGE_S = 1.0
# After a disable: quick enough to finish a stride, and well under the servos' own speed.
SETTLING_RAD_S = 4.0
_SETTLING_S = 1.5  # enough for the longest way home, and to see a stall at its end
# A policy starts with no ramp only from this near the home pose.
_NEAR_HOME_RAD = 0.5
_NEEDS_IMU = BALANCING | {STARTING, PICKED_UP}
_STOPS_KEPT = 16  # far more than can happen between two looks of the recorder
_BLAMES_THE_NETWORK = BALANCING | {LIMP_FALL, SOFT}
# These wait out a gap in the readings. Begun afresh each time, they might never end.
_RAMPS = frozenset({HOMING, PICKED_UP, LIMP_POSE, RESTING})
_MID_SEQUENCE = frozenset({HOMING, LIMP_FALL, LIMP_POSE, STOPPING, SITTING_DOWN})
_LEFT_ALONE = IDLE | {FADING}


class Torque(Struct, frozen=True, eq=False):
    """Compared by identity, so that the same order twice is sent to the servos twice."""

    on: bool
    reboot: tuple[int, ...] = ()


class Controller:
    """Other threads write only `commands`, `offered` and `pickup`; the rest they may read.

    With `waits_for_body`, an enable outlasts the wait for a simulator's first answer.
    """

    def __init__(self, settings: Settings, *, waits_for_body: bool = False) -> None:
        self._hz = hz = settings.control.hz
        self._safety, self._guards = settings.safety, settings.duckboard.guards
        self.commands = Commands(settings)
        self.offered: MotionTable | None = None
        self.motions: MotionTable | None = None
        self.pickup: PickupWatch | None = None
        self.frame = Frame()
        self.targets = Targets(self.frame.targets, self.frame.filter_inputs)
        self.smoothed = SmoothedCommands(settings)
        self.battery = Battery()
        self.falls = Falls(settings.safety, hz)
        self.driver = Driver(self.frame, self.targets, self.battery, hz)
        self.sequencer = self.driver.sequencer
        self._runaway = RunawayGuard(self._guards, self.falls, hz)
        self._stride = Stride(hz)
        self._ramp = Ramp(self.targets, self.frame.sample, hz)

        self.phase: Phase = HOLDING
        self.goals: Floats | None = None
        """The targets, once someone has asked for a move. Until then the servos keep their own."""
        self.last_upright: Motion | None = None
        """What drove when the robot last stood. A fall is blamed on that, and on nothing later."""
        self.stepped: Motion | None = None
        """The motion whose network set this tick's targets."""
        self.gain = self._holding_gain = self._fading_from = settings.policy.gain
        self.torque: Torque | None = None
        """What the servos should be told. With None, torque is left as it is."""
        self.trouble: Trouble | None = None
        self.ending: Ending | None = None
        self.shut_down: PhaseEvent | None = None
        """Why the board should now power off."""
        self.may_exit = False
        """The robot has come to rest after an EXIT. It obeys no later enable."""
        self._ticks = 0  # in this phase, where it needs a count
        self._stops: deque[Trouble] = deque(maxlen=_STOPS_KEPT)
        self._ticked_at, self._longest_gap_s = math.inf, OUTAGE_S + 1 / hz
        self._asked_to_move = False
        self._latched: tuple[int, ...] = ()
        self._blind_since: float | None = None
        self.has_sensed = self._oriented = self._newly_enabled = False
        self._waits_for_body = waits_for_body
        self.fall_count = self.pickup_count = 0
        self._actions: dict[Phase, Callable[[float], None]] = {
            RELAXED: self._follow_joints,
            HOLDING: self._hold,
            SOFT: self._hold,
            STARTING: self._start,
            HOMING: self._ramp_home,
            READY: self._stand_by,
            DRIVING: self._drive,
            STOPPING: self._come_to_rest,
            SITTING_DOWN: self._sit_down,
            PICKED_UP: self._dangle,
            LIMP_FALL: self._fall_limp,
            LIMP_POSE: self._pose_after_fall,
            RESTING: self._lie_down,
            FADING: self._fade,
        }

    @property
    def homed(self) -> bool:
        return self.phase in HOMED

    @property
    def moving(self) -> str | None:
        """Why a restart now would drop the robot."""
        phase, waiting = self.phase, {order.event for order in self.commands.orders.copy()}
        starting = phase is STARTING or bool(waiting & {PhaseEvent.ENABLE, PhaseEvent.INIT})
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

    @property
    def posture(self) -> Posture | None:
        """None while the sensors cannot tell."""
        known = self.has_sensed and self._oriented
        return judge_posture(self.frame.sample) if known else None

    def start_driving(self, standing: bool = True) -> None:
        """For a simulation that starts at the home pose: be enabled, with no ramp."""
        self.targets.set(poses.HOME)
        self.goals = self.targets.values
        self.torque, self.commands.granted = Torque(on=True), True
        if standing:
            self.falls.assume_standing()
        self._enter(READY)

    def step(self, now: float, sensed: bool) -> None:
        """One tick. `sensed` is false while `frame.sample` is too old to act on."""
        commands, sample = self.commands, self.frame.sample
        self.stepped = self.targets.limited_by = None
        if not self.has_sensed:
            self.has_sensed = sensed
        self._oriented = oriented = sensed and sample.imu_ready and not sample.imu_frozen
        if now - self._ticked_at > self._longest_gap_s:
            self._end_freeze()
        self._ticked_at = now
        if self.offered is not self.motions:
            self._consider_offer()
        while commands.orders:
            # It leaves the queue only once obeyed, so that `commands.enabled` is never stale.
            self._obey(commands.orders[0])
            commands.orders.popleft()
        if self.ending:
            self._go_on_ending(self.ending)
        self.smoothed.follow(commands, now, self.phase is STOPPING)
        if oriented:
            self._blind_since = None
            self.falls.watch(sample)
        elif not self._go_blind(now, sensed):
            return
        self._actions[self.phase](now)
        if self.falls.steady:
            self.last_upright = self.stepped
        if self.falls.uncounted:
            self._count_fall()

    def take_vitals(self, vitals: Vitals) -> None:
        """Called about once a second."""
        self._latched = tuple(vitals.hardware_errors)
        self.battery.measure(vitals.volts)
        if self.battery.empty and self._safety.battery_empty_shutdown and not self.shut_down:
            # Once begun it goes on, since sitting lets the voltage recover.
            event, detail = PhaseEvent.BATTERY_EMPTY, f"the supply is at {self.battery.volts:.1f} V"
        elif self.phase is not RELAXED and (hot := overheating(vitals, self._guards.servo_rest_c)):
            event, detail = PhaseEvent.SERVO_HOT, hot
        else:
            return
        if not (self.ending and event in self.ending.causes):
            self._obey(Order(event), detail)

    def handle(self, event: PhaseEvent, detail: str = "") -> None:
        """Do what the table says. Only the tick may call this."""
        rule = RULES[event]
        if self.phase not in rule.moves:
            return
        phase = rule.moves[self.phase]
        if rule.message and (self.commands.granted or phase or event in LIES_DOWN):
            self._note_stop(event, detail)
        if rule.withdraws:
            self.commands.granted = False
        if rule.message and (phase or self.phase) in _LEFT_ALONE and self.torque and self.torque.on:
            self.torque = None  # torque that is still on its way must not come late
        if phase:
            self._enter(phase)

    def stops_after(self, number: int) -> list[Trouble]:
        """The guards' stops since the one with that number, oldest first."""
        return [stop for stop in self._stops.copy() if stop.number > number]

    def range_faults(self) -> list[RobotFault]:
        """Empty while a policy drives: a hard landing can force a joint past its stop."""
        angles = dict(zip(robot.JOINT_NAMES, self.frame.sample.positions.tolist(), strict=True))
        return [] if self.phase in BALANCING else range_faults(angles)

    # Changes of phase.

    def _obey(self, order: Order, detail: str = "") -> None:
        event = order.event
        if event in LIES_DOWN or event is PhaseEvent.EXIT:
            self.ending = (self.ending or Ending()).joined_by(order)
            self.sequencer.stay_seated()
        elif event in (PhaseEvent.ENABLE, PhaseEvent.INIT):
            if self.ending:
                return
            self.shut_down = None
            if self.homed:
                self.torque = Torque(on=True)  # the mouth may have lost its own
            if event is PhaseEvent.ENABLE:
                self.trouble, self.falls.attempts = None, 0
                self.commands.granted = self._newly_enabled = True
            elif self.homed and self.sequencer.sitting:
                event = PhaseEvent.DISABLE  # which holds the seat
        self.handle(event, detail)

    def _note_stop(self, event: PhaseEvent, detail: str) -> None:
        motion = self.driver.motion
        name = f"the {motion.role} network ({motion.network.path.name})" if motion else ""
        role, digest = (motion.role, motion.network.digest) if motion else (None, None)
        text = RULES[event].message.format(network=name, detail=detail)
        number = self._stops[-1].number + 1 if self._stops else 1
        self._stops.append(stop := Trouble(event, text, role, digest, number))
        # A later stop of a robot that already stands still must not hide why it is degraded.
        if stop.degrades or not (self.trouble and self.trouble.degrades):
            self.trouble = stop

    def _end_freeze(self) -> None:
        """The servos held their last goals meanwhile, which is all that an idle robot needs."""
        if self.commands.granted or self.phase is not READY:
            self.handle(PhaseEvent.OUTAGE, "the agent did not run")

    def _enter(self, phase: Phase) -> None:
        before, sequencer, targets = self.phase, self.sequencer, self.targets
        if phase is HOLDING and self.torque and not self.torque.on:
            phase = RELAXED
        self.phase, self._ticks = phase, 0
        self._asked_to_move = self._asked_to_move or phase is not HOLDING
        # A seat sags under its goals, and tips if the sagged pose becomes the goal.
        keeps_seat = sequencer.sitting and (phase is READY or (phase, before) == (HOLDING, READY))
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
        if keeps_seat:
            targets.keep_off_stops()
        elif phase in (HOLDING, SOFT, STARTING, LIMP_FALL, LIMP_POSE, FADING) or (
            phase is READY and before in BALANCING
        ):
            # A policy's targets can be far from the joints, and would go on pulling.
            self._follow_joints()
        self._ramp.begin()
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
            # `shut_down` is set before `ending` is cleared, so no enable slips in between.
            self.shut_down = ending.powers_off or self.shut_down
            self.ending = Ending((PhaseEvent.EXIT,)) if ending.exits else None

    def _consider_offer(self) -> None:
        new, old, motion = self.offered, self.motions, self.driver.motion
        assert new
        if old and old.networks and self.phase in _MID_SEQUENCE:
            same = old.networks == new.networks and old.policy.mode == new.policy.mode
            if not same or self.phase is STOPPING:
                return
        if old and motion and not new.continues(motion, old):
            self.handle(PhaseEvent.CHANGE)
        else:
            self._take_offer()

    def _take_offer(self) -> None:
        old, new = self.motions, self.offered
        assert new
        if old and self.last_upright and not new.continues(self.last_upright, old):
            self.last_upright = None
        self.motions = new
        self._holding_gain = new.policy.gain
        self.commands.limit_twist(new.policy.mode)
        self.smoothed.limit_acceleration(new.policy.accel_limits)
        if self.phase in (RELAXED, HOLDING, READY):
            self.gain = self._holding_gain
        if not new.walk:
            self.handle(PhaseEvent.NO_POLICY)
        elif self.sequencer.sitting and not new.sit:
            self.handle(PhaseEvent.SEAT_LOST)

    def _go_on_ending(self, ending: Ending) -> None:
        if self.phase is RELAXED and ending.lowers:
            self.handle(PhaseEvent.LOWERED)
        elif self.phase in BALANCING:
            pass  # the policy stops the robot, and sits it down
        elif ending.lowers:
            self.handle(PhaseEvent.LOWER)
        else:
            settling = self.phase is READY and not self.sequencer.sitting and self._oriented
            if self.phase not in IDLE and self.phase is not READY:
                self.handle(PhaseEvent.DISABLE)
            elif not (settling and self.targets.distance_from_home()):
                self.may_exit = True

    def _go_blind(self, now: float, sensed: bool) -> bool:
        """Time a tick that lacks the body or its IMU. Returns whether the phase can still run."""
        phase = self.phase
        blind = not sensed or phase in _NEEDS_IMU
        if not (blind or (phase is READY and self.commands.granted)):
            self._blind_since = None
            return True
        if self._blind_since is None or (self._waits_for_body and not self.has_sensed):
            # An IMU is known to be frozen only once it has been so for a while.
            sample = self.frame.sample
            self._blind_since = now - sample.imu_frozen * sample.consecutive_stale_blocks / self._hz
            holds = phase in IDLE or (phase is READY and self.sequencer.sitting)
            if blind and not holds and phase not in _RAMPS:
                self._follow_joints()
                if phase in BALANCING:
                    self.targets.filter.continue_from(self.targets.values)
        # After a shorter gap the policy goes on, since a ramp would leave it with no balance.
        if now - self._blind_since > OUTAGE_S:
            self.handle(
                PhaseEvent.OUTAGE, "the IMU failed" if sensed else "the body could not be read"
            )
        return not blind or self.phase is FADING

    def _count_fall(self) -> None:
        if self.phase in (RELAXED, RESTING, FADING, PICKED_UP):
            self.falls.uncounted = False
        # A roulade goes down on purpose, so what counts is how it ends.
        elif self.phase is LIMP_FALL or (self.falls.fallen and not self.sequencer.busy):
            self.falls.uncounted = False
            self.fall_count += 1
            self.driver.usage.falls += self.phase in _BLAMES_THE_NETWORK

    # What each phase does on a tick.

    def _follow_joints(self, _now: float = 0) -> None:
        if self.has_sensed:
            self.targets.set(self.frame.sample.positions)
            if self._asked_to_move and self.targets.known:
                self.goals = self.targets.values

    def _hold(self, _now: float) -> None:
        if not self.targets.known:
            self._follow_joints()

    def _start(self, now: float) -> None:
        # A limp joint is where a hand left it, and must not snap to an older target.
        self._follow_joints()
        if self.targets.limited_by == "not_finite":
            return
        if faults := self.range_faults():  # a simulator may have come up after the enable
            self.handle(PhaseEvent.SERVO_UNFIT, str(faults[0]))
            return
        # While the slots still load, the seat is the safe guess.
        can_sit = not self.motions or bool(self.motions.sit)
        self.sequencer.sitting = can_sit and self.posture is Posture.SEATED
        self.torque = Torque(on=True)
        self.handle(PhaseEvent.MEASURED)
        self._ramp_home(now)

    def _ramp_to(self, pose: Floats, seconds: float, then: PhaseEvent, hold_s: float = 0) -> None:
        over = self._ramp.advance(pose, seconds, hold_s)
        seated, lying_down = self.sequencer.sitting, self.phase is RESTING
        if stalled := self._ramp.stalled_joint(seated=seated, lying_down=lying_down):
            self.handle(PhaseEvent.JOINT_STALLED, stalled)
        elif over:
            self.handle(then)

    def _ramp_home(self, _now: float) -> None:
        pose = poses.SEAT if self.sequencer.sitting else poses.HOME
        self._ramp_to(pose, HOME_RAMP_S, PhaseEvent.RAMPED)

    def _stand_by(self, now: float) -> None:
        motions, sequencer = self.motions, self.sequencer
        if not (self.commands.granted and self._oriented and motions and motions.walk):
            if not sequencer.sitting:
                self._settle()
            return
        posture = self.posture if self._newly_enabled else None
        if sequencer.sitting:
            off_pose = not motions.sit or posture is Posture.LYING
        else:
            off_pose = self.targets.distance_from_home() > _NEAR_HOME_RAD
        if off_pose:
            self.handle(PhaseEvent.OFF_POSE)
            self._start(now)
            return
        self._newly_enabled = False
        self.handle(PhaseEvent.DRIVE)
        seated = posture is Posture.SEATED or (sequencer.sitting and posture is Posture.UNSURE)
        if motions.sit and (seated or sequencer.sitting):
            sequencer.sit(then_rise=seated)
            self.driver.continue_from_targets(motions.sit)
        self._drive(now)

    def _settle(self) -> None:
        self.targets.approach_home(SETTLING_RAD_S / self._hz, self.commands.mouth_rad)
        self._ticks += 1
        if self._ticks <= _SETTLING_S * self._hz and (stalled := self._ramp.stalled_joint()):
            self.handle(PhaseEvent.JOINT_STALLED, stalled)

    def _drive(self, now: float) -> None:
        motions, sequencer, falls = self.motions, self.sequencer, self.falls
        assert motions
        while self.commands.skills:
            sequencer.start(self.commands.skills.popleft(), motions)
        if not falls.armed and self._is_down() and (event := falls.try_to_stand()):
            self.handle(event, f"{falls.attempts} tries")
            return
        if self.pickup and self._is_lifted(self.pickup, motions):
            self.pickup_count += 1
            self.handle(PhaseEvent.LIFTED)
            self._ramp.advance(poses.PICKED_UP, PICKUP_RAMP_S)
        else:
            self._balance(now)

    def _is_down(self) -> bool:
        """For a robot that has yet to stand: a skill or a seat is down on purpose."""
        return not self.sequencer.busy and (self.falls.fallen or not self.sequencer.sitting)

    def _balance(self, now: float) -> None:
        driver, smoothed = self.driver, self.smoothed
        assert self.motions
        if self.falls.falling and not (self.sequencer.busy or self.sequencer.sitting):
            self.falls.begin_limp()
            self.handle(PhaseEvent.FALLING)
            return
        self.stepped = motion = driver.step(self.motions, smoothed, self.commands.mouth_rad, now)
        if not motion:
            self.targets.keep_off_stops()
            self.targets.limited_by = "not_finite"
            if now - driver.failing_since > OUTAGE_S:
                self.handle(PhaseEvent.STEPS_FAIL, driver.failure or "")
            return
        self.gain = motion.gain
        if wild := self._runaway.judge(self.frame.read_action(), motion.scale, smoothed.head):
            action = self.frame.action.copy()
            self.handle(PhaseEvent.RUNAWAY, wild)
            # The stop clears it, as the next start will. The recording of this tick needs it.
            self.frame.action[...] = action

    def _come_to_rest(self, now: float) -> None:
        sequencer, ending = self.sequencer, self.ending
        # A roulade is down on purpose, and is given the time to come back up.
        if (self.falls.fallen or sequencer.sitting) and not sequencer.busy:
            at_rest = True
        else:
            at_rest = self._stride.has_ended(self.frame.sample, self.smoothed.twist, sequencer.busy)
        if not at_rest:
            self._balance(now)
            return
        assert self.motions
        if not ending:
            self._take_offer()
            if self.phase is STOPPING:
                self.handle(PhaseEvent.DRIVE)
        elif self.motions.sit and not self.falls.fallen:
            self.handle(PhaseEvent.SIT)
            sequencer.sit()
        else:
            self.handle(PhaseEvent.LOWER if ending.lowers else PhaseEvent.DISABLE)
        self._actions[self.phase](now)

    def _sit_down(self, now: float) -> None:
        assert self.motions
        assert self.ending
        hold_ticks = ticks_in(REST_RAMP_S, self._hz) if self.ending.lowers else 0
        if self.sequencer.seat_ticks < self.motions.settle_ticks + hold_ticks:
            self._balance(now)
        else:
            self.handle(PhaseEvent.SEATED if self.ending.lowers else PhaseEvent.DISABLE)
            self._actions[self.phase](now)

    def _lie_down(self, _now: float) -> None:
        self._ramp_to(poses.REST, REST_RAMP_S, PhaseEvent.LOWERED, hold_s=REST_RAMP_S)

    def _fade(self, _now: float) -> None:
        self._ticks += 1
        step = math.ceil(_FADE_STEPS * self._ticks / ticks_in(FADE_S, self._hz))
        if step > _FADE_STEPS:
            self.handle(PhaseEvent.LOWERED)
        else:
            self.gain = self._fading_from * (_FADE_STEPS - step) // _FADE_STEPS

    def _is_lifted(self, pickup: PickupWatch, motions: MotionTable) -> bool:
        if motions.policy.mode != "walk" or self.sequencer.busy or self.sequencer.sitting:
            pickup.forget()
            return False
        return pickup.is_lifted(self.frame)

    def _dangle(self, now: float) -> None:
        settled = self._ramp.advance(poses.PICKED_UP, PICKUP_RAMP_S)
        if not self.pickup or self.pickup.is_put_down(self.frame, settled):
            self.handle(PhaseEvent.PUT_DOWN)
            self._balance(now)

    def _fall_limp(self, _now: float) -> None:
        self._follow_joints()
        if self.falls.has_landed(self.frame.sample):
            self.handle(PhaseEvent.LANDED)

    def _pose_after_fall(self, _now: float) -> None:
        self._ramp_to(poses.HOME, self._safety.limp_fall_pose_ms / 1000, PhaseEvent.RAMPED)

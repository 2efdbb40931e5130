"""One tick of control: events go through the table of phases, then the phase sets the targets."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from duckboard import robot
from duckboard.bodies.body import Floats, Vitals
from duckboard.config.settings import Settings
from duckboard.control import poses
from duckboard.control.commands import STANDING_TWIST, Commands, Order, SmoothedCommands
from duckboard.control.driver import Driver
from duckboard.control.falls import Falls
from duckboard.control.frame import Frame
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
from duckboard.control.runaway import RunawayGuard
from duckboard.control.stopping import LIES_DOWN, Ending, Stride
from duckboard.control.targets import Targets
from duckboard.control.vitals import Battery, overheating

HOME_RAMP_S = 2.0
REST_RAMP_S = 1.0  # the seat, and then the rest pose, are each held for as long
PICKUP_RAMP_S = 0.3
IMU_WAIT_S = 1.0
FADE_S = 2.0
_FADE_STEPS = 10  # each change of gain costs two more packets on the bus
# After this long with no reading, someone may have their hands in the robot.
OUTAGE_S = 1.0
# After a disable: quick enough to finish a stride, and well under the servos' own speed.
SETTLING_RAD_S = 4.0
# A policy starts with no ramp only from this near the home pose.
_NEAR_HOME_RAD = 0.5
_NEEDS_IMU = BALANCING | {PICKED_UP}
_BLAMES_THE_NETWORK = BALANCING | {LIMP_FALL, SOFT}
# These wait out a gap in the readings. Begun afresh each time, they might never end.
_RAMPS = frozenset({HOMING, PICKED_UP, LIMP_POSE, RESTING})
_MID_SEQUENCE = frozenset({HOMING, LIMP_FALL, LIMP_POSE, STOPPING, SITTING_DOWN})
_LEFT_ALONE = IDLE | {FADING}


@dataclass(frozen=True, eq=False)
class Torque:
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
        self.shut_down: PhaseEvent | None = None
        """Why the board should now power off."""
        self.may_exit = False
        """The robot has come to rest after an EXIT. It obeys no later enable."""
        self._ticks = 0  # in this phase
        self._latched: tuple[int, ...] = ()
        self._blind_since: float | None = None
        self._has_sensed = self._oriented = self._newly_enabled = False
        self._waits_for_body = waits_for_body
        self.fall_count = self.pickup_count = self.runaway_count = 0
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
        known = self._has_sensed and self._oriented
        return judge_posture(self.frame.sample) if known else None

    def start_driving(self) -> None:
        """For a simulation that starts upright at the home pose: be enabled, with no ramp."""
        self.targets.set(poses.HOME)
        self.torque, self.commands.granted = Torque(on=True), True
        self.falls.assume_standing()
        self._enter(READY)

    def step(self, now: float, sensed: bool) -> None:
        """One tick. `sensed` is false while `frame.sample` is too old to act on."""
        commands, sample = self.commands, self.frame.sample
        self.stepped = self.targets.limited_by = None
        self._has_sensed = self._has_sensed or sensed
        self._oriented = oriented = sensed and sample.imu_ready and not sample.imu_frozen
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
        if self.falls.uncounted:
            self._count_fall()

    def take_vitals(self, vitals: Vitals) -> None:
        """Called about once a second."""
        self._latched = tuple(vitals.hardware_errors)
        self.battery.measure(vitals.volts)
        if self.battery.empty and self._safety.battery_empty_shutdown and not self.shut_down:
            # Once begun it goes on, since sitting lets the voltage recover.
            self._obey(
                Order(PhaseEvent.BATTERY_EMPTY), f"the supply is at {self.battery.volts:.1f} V"
            )
        elif self.phase is not RELAXED and (hot := overheating(vitals, self._guards.servo_rest_c)):
            self._obey(Order(PhaseEvent.SERVO_HOT), hot)

    def handle(self, event: PhaseEvent, detail: str = "") -> None:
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
            # `shut_down` is set before `ending` is cleared, so no enable slips in between.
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
            self.handle(PhaseEvent.CHANGE)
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
        if self._blind_since is None or (self._waits_for_body and not self._has_sensed):
            # An IMU is known to be frozen only once it has been so for a while.
            sample = self.frame.sample
            self._blind_since = now - sample.imu_frozen * sample.consecutive_stale_blocks / self._hz
            if blind and phase not in _RAMPS and not (phase is READY and self.sequencer.sitting):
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
        if self._has_sensed:
            self.targets.set(self.frame.sample.positions)

    def _hold(self, _now: float) -> None:
        if not self.targets.known:
            self._follow_joints()

    def _start(self, now: float) -> None:
        # A limp joint is where a hand left it, and must not snap to an older target.
        self._follow_joints()
        if self.targets.limited_by == "not_finite":
            return
        # While the slots still load, the seat is the safe guess.
        can_sit = not self.motions or bool(self.motions.sit)
        self._ticks += 1
        if can_sit and self._waits_for_imu():
            return
        self.sequencer.sitting = can_sit and self.posture is Posture.SEATED
        self.torque = Torque(on=True)
        self.handle(PhaseEvent.MEASURED)
        self._ramp_home(now)

    def _waits_for_imu(self) -> bool:
        """An IMU takes half a second to be ready, and a ramp home would pull a seat over."""
        sample = self.frame.sample
        if sample.imu_ready or self._ticks > ticks_in(IMU_WAIT_S, self._hz):
            return False
        return judge_posture(sample, robot.UPRIGHT_GRAVITY) is Posture.SEATED

    def _ramp(self, pose: Floats, seconds: float, hold_s: float = 0) -> bool:
        """Whether the ramp, and the hold after it, were over before this tick."""
        length = max(1, ticks_in(seconds, self._hz))
        self._ticks += 1
        if self._ticks <= length:
            self.targets.ramp(pose, self._ticks / length)
        return self._ticks > length + ticks_in(hold_s, self._hz)

    def _ramp_home(self, _now: float) -> None:
        if self._ramp(poses.SEAT if self.sequencer.sitting else poses.HOME, HOME_RAMP_S):
            self.handle(PhaseEvent.RAMPED)

    def _stand_by(self, now: float) -> None:
        motions, sequencer = self.motions, self.sequencer
        if not (self.commands.granted and self._oriented and motions and motions.walk):
            if not sequencer.sitting:
                self.targets.approach_home(SETTLING_RAD_S / self._hz, self.commands.mouth_rad)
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

    def _drive(self, now: float) -> None:
        motions, sequencer, falls = self.motions, self.sequencer, self.falls
        assert motions
        while self.commands.skills:
            sequencer.start(self.commands.skills.popleft(), motions)
        down = not falls.armed and not sequencer.busy and (falls.fallen or not sequencer.sitting)
        if down and (event := falls.try_to_stand()):
            self.handle(event, f"{falls.attempts} tries")
            return
        if self.pickup and self._is_lifted(self.pickup, motions):
            self.pickup_count += 1
            self.handle(PhaseEvent.LIFTED)
            self._ramp(poses.PICKED_UP, PICKUP_RAMP_S)
        else:
            self._balance(now)

    def _balance(self, now: float) -> None:
        driver, sequencer, smoothed = self.driver, self.sequencer, self.smoothed
        assert self.motions
        if self.falls.falling and not (sequencer.busy or sequencer.sitting):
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
            self.runaway_count += 1
            self.handle(PhaseEvent.RUNAWAY, wild)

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
        if self._ramp(poses.REST, REST_RAMP_S, hold_s=REST_RAMP_S):
            self.handle(PhaseEvent.LOWERED)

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
        settled = self._ramp(poses.PICKED_UP, PICKUP_RAMP_S)
        if not self.pickup or self.pickup.is_put_down(self.frame, settled):
            self.handle(PhaseEvent.PUT_DOWN)
            self._balance(now)

    def _fall_limp(self, _now: float) -> None:
        self._follow_joints()
        if self.falls.has_landed(self.frame.sample):
            self.handle(PhaseEvent.LANDED)

    def _pose_after_fall(self, _now: float) -> None:
        if self._ramp(poses.HOME, self._safety.limp_fall_pose_ms / 1000):
            self.handle(PhaseEvent.RAMPED)

"""What the robot is doing: holding, ramping home, driving or falling, and how it moves between."""

import math
from typing import Final

from duckboard.config.settings import Settings
from duckboard.control.battery import Battery
from duckboard.control.commands import STANDING_TWIST, Commands, Order, Power, SmoothedCommands
from duckboard.control.driver import PAUSE_S, Driver
from duckboard.control.falls import Falls
from duckboard.control.frame import Frame
from duckboard.control.motions import Motion, MotionTable, ticks_in
from duckboard.control.targets import Targets

HOME_RAMP_S = 2.0
# After a disable: quick enough to finish a stride, and well under the servos' own speed.
SETTLING_RAD_S = 4.0

# The phases are also the labels of `robot.state`; while driving, the motion gives the label.
HELD: Final = "held"
HOMING: Final = "homing"
DRIVING: Final = "driving"
LIMP_FALL: Final = "limp_fall"
LIMP_POSE: Final = "limp_pose"


class Controller:
    """Other threads write only `commands` and `offered`; the rest they may read."""

    def __init__(self, settings: Settings) -> None:
        hz = settings.control.hz
        self.commands = Commands()
        self.offered: MotionTable | None = None
        self.motions: MotionTable | None = None
        self.frame = Frame()
        self.targets = Targets(self.frame.targets)
        self.smoothed = SmoothedCommands(settings)
        self.battery = Battery()
        self.falls = Falls(settings.safety, hz)
        self.driver = Driver(self.frame, self.targets, self.battery, hz)
        self.sequencer = self.driver.sequencer

        self.phase: str = HELD
        self.stepped: Motion | None = None
        """The motion whose network set this tick's targets."""
        self.gain = self._holding_gain = settings.policy.gain
        self.torque: Order | None = None
        """The last order that changed torque. Before any, torque is left as it was found."""
        self.homed = False
        self.shut_down = False

        self._safety = settings.safety
        self._home_ticks = ticks_in(HOME_RAMP_S, hz)
        self._limp_pose_ticks = max(1, ticks_in(self._safety.limp_fall_pose_ms / 1000, hz))
        self._pause_ticks = ticks_in(PAUSE_S, hz)
        self._settling_step = SETTLING_RAD_S / hz
        self._obeyed = self.commands.order
        self._retiring = False
        self._ramp_tick = self._blind_ticks = self._sat_ticks = 0

    def order_waits(self) -> bool:
        return self.commands.order is not self._obeyed

    @property
    def moving(self) -> str | None:
        """Why a restart now would drop the robot."""
        order = self.commands.order
        about_to_ramp = order is not self._obeyed and order.power in (Power.ENABLED, Power.HOME)
        if self.falls.fallen:
            return None
        if self.phase not in (HELD, DRIVING) or (about_to_ramp and not self._blind_ticks):
            return (
                "the robot is falling" if self.phase is LIMP_FALL else "the robot is ramping home"
            )
        if self.sequencer.busy or self.commands.skills:
            return "the robot is in a skill"
        walking = self.phase is DRIVING and math.hypot(*self.smoothed.twist) > STANDING_TWIST
        return "the robot is walking" if walking else None

    def step(self, now: float, sensed: bool) -> None:
        """One tick. `sensed` is false while `frame.sample` is too old to act on."""
        commands, sample = self.commands, self.frame.sample
        self.stepped = self.targets.limited_by = None
        self.smoothed.follow(commands, now)
        if self.offered is not self.motions:
            self._swap()
        if self.battery.empty or self._retiring:
            self._mind_battery()
        if (order := commands.order) is not self._obeyed:
            self._obey(order, sensed)
        oriented = sample.imu_ready and not sample.imu_frozen
        if not sensed or (self.phase is DRIVING and not oriented):
            self._hold_blind()
            return
        self._blind_ticks = 0
        if oriented:
            self.falls.watch(sample)
        if self.phase is HELD:
            self._hold(oriented)
        if self.phase is DRIVING:
            self._drive(now)
        elif self.phase is LIMP_FALL:
            self._fall_limp()
        elif self.phase is not HELD:
            self._ramp()

    def _enter(self, phase: str) -> None:
        self.phase, self._ramp_tick = phase, 0
        self.driver.stop()
        self.commands.skills.clear()
        self.targets.begin_ramp()
        special = {LIMP_FALL: self._safety.gain_limp, LIMP_POSE: self._safety.limp_fall_pose_gain}
        self.gain = special.get(phase, self._holding_gain)
        if phase not in (HELD, DRIVING):
            self.homed = self.sequencer.sitting = False

    def _obey(self, order: Order, sensed: bool) -> None:
        if order.power is Power.RELAXED:
            self.torque = order
            self.homed = self.sequencer.sitting = False
            self._enter(HELD)
        elif order.power is Power.HALTED:
            # A limp joint may have left the seat, so only a ramp can follow.
            self.homed = self.sequencer.sitting = False
            if self.phase in (DRIVING, HOMING):
                self._enter(HELD)
        elif order.power is Power.DISABLED:
            # A ramp stops where it is. A fall runs to its end.
            if self.phase in (DRIVING, HOMING):
                self.homed = self.homed and not self._blind_ticks
                if self.homed and not self.sequencer.sitting:
                    # A policy's targets can be far from the joints, and would go on pulling.
                    self.targets.set(self.frame.sample.positions)
                self._enter(HELD)
        else:
            resuming_seat = self.homed and self.sequencer.sitting and order.power is Power.ENABLED
            if sensed and not resuming_seat:
                # A limp joint is where a hand left it, and must not snap to an older target.
                self.targets.set(self.frame.sample.positions)
            if not sensed or self.targets.limited_by == "not_finite":
                return
            self.torque = order
            self.homed, self.shut_down = resuming_seat, False
            self._enter(HELD if resuming_seat else HOMING)
        self._obeyed = order

    def _swap(self) -> None:
        new, old = self.offered, self.motions
        assert new
        if old and old.networks and old.networks != new.networks:
            if self.phase not in (HELD, DRIVING):
                return
            if (motion := self.driver.motion) and not self._carries_over(motion, old, new):
                self._enter(HOMING)
                return
        self.motions, self._holding_gain = new, new.policy.gain
        self.targets.filter.tune(new.policy)
        if self.phase is HELD or (self.phase is DRIVING and not new.walk):
            self._enter(HELD)

    @staticmethod
    def _carries_over(motion: Motion, old: MotionTable, new: MotionTable) -> bool:
        if motion.role == "sitstand" and motion.label == "sit" and new.sit:
            return True  # any sitstand network holds the seat; a ramp would stand the robot up
        same_mode = old.policy.mode == new.policy.mode
        return same_mode and new.networks.get(motion.role) is motion.network

    def _hold_blind(self) -> None:
        if self._blind_ticks == 0 and self.targets.known:
            self.targets.set(self.frame.sample.positions)
            self.targets.filter.continue_from(self.targets.values)
            self.targets.begin_ramp()
            self._ramp_tick = 0
        self._blind_ticks += 1
        # After a short gap the gait goes on. After a long one it is over, and the robot ramps.
        if self._blind_ticks == self._pause_ticks or self.phase is HELD:
            self.homed = self.homed and self.sequencer.sitting
            self._enter(HELD)

    def _hold(self, oriented: bool) -> None:
        relaxed = self.torque is not None and self.torque.power is Power.RELAXED
        if relaxed or not self.targets.known:
            self.targets.set(self.frame.sample.positions)
        elif self.homed and not self.sequencer.sitting:
            self.targets.approach_home(self._settling_step, self.commands.mouth_rad)
        if self._obeyed.power is Power.ENABLED and oriented:
            if not self.homed:
                self.targets.set(self.frame.sample.positions)
                self._enter(HOMING)
            elif self.motions and self.motions.walk:
                self._enter(DRIVING)

    def _ramp(self) -> None:
        length = self._home_ticks if self.phase is HOMING else self._limp_pose_ticks
        if self._ramp_tick < length:
            self._ramp_tick += 1
            self.targets.ramp_home(self._ramp_tick / length)
        else:
            self._enter(HELD)
            self.homed = True

    def _drive(self, now: float) -> None:
        motions, sequencer, commands = self.motions, self.sequencer, self.commands
        assert motions
        while commands.skills:
            sequencer.start(commands.skills.popleft(), motions)
        if self.falls.falling and not (sequencer.busy or sequencer.sitting):
            self._enter(LIMP_FALL)
            self.falls.begin_limp()
            self.targets.set(self.frame.sample.positions)
            return
        self.stepped = motion = self.driver.step(motions, self.smoothed, commands.mouth_rad, now)
        if motion:
            self.gain = motion.gain
        else:
            self.targets.limited_by = "not_finite"

    def _fall_limp(self) -> None:
        self.targets.set(self.frame.sample.positions)
        if self.falls.has_landed(self.frame.sample):
            self._enter(LIMP_POSE)

    def _mind_battery(self) -> None:
        """Sit, then cut torque. Once begun it goes on, since sitting lets the voltage recover."""
        motions = self.motions
        self._retiring = self._safety.battery_empty_shutdown and not self.shut_down
        if not self._retiring:
            return
        # robotd, too, allows twice the settling time before it cuts torque.
        can_sit = motions and motions.sit and self._sat_ticks < 2 * motions.settle_ticks
        if self.phase is DRIVING and can_sit:
            self._sat_ticks += 1
            self.commands.skills.clear()
            self.sequencer.cancel()
            self.sequencer.sitting = True
        else:
            self.commands.order = Order(Power.RELAXED)
            self.shut_down, self._retiring, self._sat_ticks = True, False, 0

"""The twin behind the registers, with what can break in it and a technician's hands."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from duckboard import robot
from duckboard.bodies.body import Floats, Sample
from duckboard.bodies.twin import servo
from duckboard.bodies.twin.figures import JAMMED_NM, NOMINAL, SOUND, Figures, JointFigures
from duckboard.bodies.twin.physics import Twin
from duckboard.robot.kinematics import from_angles
from duckboard.robot.links import JOINT_RANGES
from tools.emulated_bus.mechanics import Drive

_DRIVEN = list(robot.POLICY_JOINTS)
_HOME = np.array(robot.HOME_POSE)
_HAND_RAD_S = 2.0
_WIGGLE_RAD = 0.4
# Training gives the backlash an inertia and a damping, which a body's weight overcomes. They would
# glue a hanging limb to its gears, so on the bench only this share of them is left.
_FREE_PLAY = 0.002
# Wider than the twin's own, since a calibration leaves the goals a little off.
_AT_HOME_RAD, _LEFT_HOME_RAD = 0.03, 0.06


class Shaft(Struct):
    """A servo that turns no link: the mouth's, or one whose horn has come off."""

    angle: float
    stops: tuple[float, float] = (-math.pi, math.pi)
    slack: float = 0.0
    """How far the gears are ahead of the output, within the backlash."""
    speed: float = 0.0
    duty: float = 0.0
    amps: float = 0.0

    def step(self, drive: Drive | None, joint: JointFigures, volts: float, step_s: float) -> None:
        self.duty = self.amps = 0.0
        speed = np.array([self.speed])
        if drive:
            wanted = (drive.goal - self.angle - joint.offset_rad) * drive.gain
            self.duty = _within(wanted * servo.DUTY_PER_GAIN_RAD, drive.duty_limit)
            self.amps = servo.motor_amps(np.array([self.duty]), volts, speed).item()
        torque = self.amps * servo.NM_PER_AMP * joint.strength
        friction = servo.dry_friction(np.abs([torque]), np.zeros(1), speed).item()
        friction = friction * joint.gear_friction + joint.friction_nm
        momentum = servo.ROTOR_INERTIA * self.speed + torque * step_s
        momentum -= _within(momentum, friction * step_s)
        self.speed = momentum / (servo.ROTOR_INERTIA + servo.VISCOUS_FRICTION * step_s)
        ahead = self.slack + self.speed * step_s
        self.slack = _within(ahead, math.radians(joint.backlash_deg))
        if self.stops[0] <= (angle := self.angle + ahead - self.slack) <= self.stops[1]:
            self.angle = angle
        else:
            self.speed = 0.0


class Hand(Struct):
    angle: float
    stages: list[float]
    """The angles that it has yet to reach. It holds the last, unless that is NaN."""


class TwinMechanics:
    """Joints are given by their index.

    The figures' delay is the whole time from a read of the sensors until its goals act, so the
    time that the host takes between its read and its write is a part of it.
    """

    def __init__(
        self, figures: Figures = NOMINAL, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.twin = Twin(figures)
        # The bus body's median of three makes the IMU a tick old, so the board's own is fresh.
        self.twin.flock.imu_lag_steps = 0
        self.duties = np.zeros(robot.JOINT_COUNT)
        self.noise_rad = 0.0
        self._clock = clock
        self._chance = np.random.default_rng(0)
        self._drives: Sequence[Drive | None] = [None] * robot.JOINT_COUNT
        self._mouth = SOUND
        self._shafts = {robot.MOUTH: Shaft(0.0, JOINT_RANGES[robot.MOUTH])}
        self._hands: dict[int, Hand] = {}
        self._tip, self._tip_wanted = np.zeros(2), np.zeros(2)
        self.put_down()

    @property
    def volts(self) -> float:
        return self.twin.figures.volts

    @volts.setter
    def volts(self, volts: float) -> None:
        self.twin.figures = replace(self.twin.figures, volts=volts)

    def supply(self, volts: float) -> float:
        flock = self.twin.flock
        flock.volts[0] = volts
        return volts - self.twin.figures.sag_volts_per_nm * float(np.abs(flock.torques).sum())

    def joint(self, joint: int) -> JointFigures:
        name = robot.JOINT_NAMES[joint]
        return self._mouth if joint == robot.MOUTH else self.twin.figures.joint(name)

    def change(self, joint: int, **figures: float) -> None:
        if joint == robot.MOUTH:
            self._mouth = replace(self._mouth, **figures)
        else:
            self.twin.figures = self.twin.figures.with_joint(robot.JOINT_NAMES[joint], **figures)

    def tilt_imu(self, roll_deg: float, pitch_deg: float) -> None:
        tilted = replace(self.twin.figures, imu_roll_deg=roll_deg, imu_pitch_deg=pitch_deg)
        self.twin.figures = tilted
        self.twin.flock.refresh(np.array([0]))

    def lift(self) -> None:
        self._tip[:] = self._tip_wanted[:] = 0
        self.twin.lift()
        self._scale_play(_FREE_PLAY)

    def put_down(self) -> None:
        """Upright on the floor, and steadied until a policy drives."""
        self._hands.clear()
        self._was_home = False
        self.twin.place("held")
        self._scale_play(1)
        self._turn_links(_HOME)

    def tip(self, roll: float, pitch: float) -> None:
        if not self.twin.lifted:
            self.lift()
        self._tip_wanted[:] = roll, pitch

    def hold(self, joint: int, angle: float) -> None:
        low, high = JOINT_RANGES[joint]
        self._hands[joint] = Hand(self.angle(joint), [min(max(angle, low), high)])

    def wiggle(self, joint: int) -> None:
        start, middle = self.angle(joint), sum(JOINT_RANGES[joint]) / 2
        self.hold(joint, start + math.copysign(_WIGGLE_RAD, middle - start))
        self._hands[joint].stages += [start, math.nan]

    def hands_off(self) -> None:
        self._hands.clear()

    def loosen(self, joint: int) -> None:
        self._shafts[joint] = Shaft(self.angle(joint))

    def renew(self, joint: int) -> None:
        """A new servo has none of the old one's faults."""
        self.change(joint, **{name: getattr(SOUND, name) for name in SOUND.__struct_fields__})
        self._shafts.pop(joint, None)
        if joint == robot.MOUTH:
            self._shafts[joint] = Shaft(0.0, JOINT_RANGES[joint])

    def angle(self, joint: int) -> float:
        """The true angle of its link."""
        if joint == robot.MOUTH:
            return self._shafts[joint].angle
        return float(self.twin.flock.angles[0, _DRIVEN.index(joint)])

    def read(self, sample: Sample) -> None:
        self._advance(self._clock())
        self.twin.read(sample)
        self.duties[_DRIVEN] = self.twin.flock.duties[0] * self.twin.flock.powered[0]
        for joint, shaft in self._shafts.items():
            sample.positions[joint] = shaft.angle + self.joint(joint).offset_rad
            sample.velocities[joint], self.duties[joint] = shaft.speed, shaft.duty
            sample.currents_ma[joint] = 1000 * abs(shaft.duty * shaft.amps)
        if self.noise_rad:
            sample.positions += self._chance.normal(0, self.noise_rad, robot.JOINT_COUNT)
            sample.currents_ma += self._chance.normal(0, 5000 * self.noise_rad, robot.JOINT_COUNT)

    def drive(self, drives: Sequence[Drive | None], goals_written: bool) -> None:
        twin = self.twin
        # A host that takes longer than the whole delay is late by the rest.
        self._advance(self._clock() - twin.figures.delay_ms / 1000)
        self._drives = drives
        rows = [
            drive if drive and joint not in self._shafts else Drive(_HOME[joint], 0, 0)
            for joint, drive in enumerate(drives)
        ]
        goals, gains, duty_limits = np.array(rows).T
        powered = duty_limits > 0
        fresh = (powered & ~twin.powered)[_DRIVEN]
        twin.set_gain(gains)
        twin.set_torque(powered)
        twin.flock.duty_limits[0] = duty_limits[_DRIVEN]
        if twin.held and powered.any():
            # A calibrated agent's goals differ from home by each joint's offset.
            offsets = [self.joint(joint).offset_rad for joint in range(robot.JOINT_COUNT)]
            errors = np.abs([goals - _HOME, goals - offsets - _HOME])
            self._mind_hand(float(errors.min(axis=0).max()))
        if twin.held:  # the twin then moves joints straight to their targets
            stays = [self._is_jammed(joint) or not powered[joint] for joint in _DRIVEN]
            goals[_DRIVEN] = np.where(stays, twin.flock.encoders[0], goals[_DRIVEN])
        if goals_written or fresh.any():
            twin.set_targets(goals)
            twin.flock.forget_targets(0, fresh)  # nothing stale may act when torque comes on

    def close(self) -> None:
        pass

    def _scale_play(self, share: float) -> None:
        flock = self.twin.flock
        dofs = flock.model.play_dofs
        for name in ("dof_armature", "dof_damping"):
            flock.batch.expand(name)[0, dofs] = getattr(flock.model.compiled, name)[dofs] * share
        self.twin.figures = self.twin.figures  # which computes the solver's constants again

    def _is_jammed(self, joint: int) -> bool:
        return self.joint(joint).friction_nm >= JAMMED_NM

    def _mind_hand(self, from_home: float) -> None:
        if self._was_home and from_home > _LEFT_HOME_RAD:
            self.twin.let_go()
        self._was_home |= from_home < _AT_HOME_RAD

    def _advance(self, now: float) -> None:
        twin, steps = self.twin, self.twin.steps
        twin.catch_up(now)
        if not (steps := twin.steps - steps):
            return
        reach = _HAND_RAD_S * steps * twin.step_s
        if self._hands:
            self._move_hands(reach)
        if twin.lifted:
            self._tip += np.clip(self._tip_wanted - self._tip, -reach, reach)
            twin.trunk[3:] = from_angles(*self._tip)
        for joint, shaft in self._shafts.items():
            drive = self._drives[joint]
            for _ in range(steps if drive or shaft.speed or shaft.duty else 0):
                shaft.step(drive, self.joint(joint), twin.flock.volts.item(), twin.step_s)

    def _move_hands(self, reach: float) -> None:
        angles = np.full(robot.JOINT_COUNT, np.nan)
        for joint, hand in list(self._hands.items()):
            if math.isnan(hand.stages[0]):
                del self._hands[joint]
            elif not self._drives[joint]:
                if not (jammed := self._is_jammed(joint)):
                    hand.angle += _within(hand.stages[0] - hand.angle, reach)
                    angles[joint] = hand.angle
                if len(hand.stages) > 1 and (jammed or abs(hand.stages[0] - hand.angle) < 1e-9):
                    del hand.stages[0]
        self._turn_links(angles)
        mouth = self._shafts[robot.MOUTH]
        if mouth.stops == JOINT_RANGES[robot.MOUTH] and not math.isnan(angles[robot.MOUTH]):
            mouth.angle = float(angles[robot.MOUTH])  # its horn is on

    def _turn_links(self, angles: Floats) -> None:
        """NaN leaves one alone."""
        offsets = [self.joint(joint).offset_rad for joint in _DRIVEN]
        self.twin.flock.set_readings(0, angles[_DRIVEN] + offsets)


def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)

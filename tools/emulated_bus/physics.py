"""The twin behind the registers, with what can break in it and a technician's hands."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Sample
from duckboard.bodies.twin.figures import NOMINAL, Figures
from duckboard.bodies.twin.physics import Twin
from duckboard.robot import links
from duckboard.robot.kinematics import from_angles
from tools.emulated_bus.mechanics import Drive

_DRIVEN = list(robot.POLICY_JOINTS)
_HOME = np.array(robot.HOME_POSE)
# The factory's current limit then matches the twin's torque limit.
_MA_PER_NM = 1750 / links.TORQUE_LIMIT
_RIGID = 1e4  # N m s/rad
_HAND_RAD_S = 2.0
_WIGGLE_RAD = 0.4
# Wider than the twin's own, since a calibration leaves the goals a little off.
_AT_HOME_RAD, _LEFT_HOME_RAD = 0.03, 0.06


@dataclass
class Shaft:
    """A servo that turns no link: the mouth's, or one whose horn has come off."""

    angle: float
    stops: tuple[float, float] = (-math.pi, math.pi)
    velocity: float = 0.0
    torque: float = 0.0


class TwinMechanics:
    """Joints are given by their index. With a `clock`, only a read of the sensors advances the
    physics, up to that clock's time, so that a run repeats exactly."""

    def __init__(
        self, variation: Figures = NOMINAL, clock: Callable[[], float] | None = None
    ) -> None:
        self.twin = Twin(variation)
        self.strengths = np.ones(robot.JOINT_COUNT)
        self.stuck: set[int] = set()
        self.noise_rad = 0.0
        self._clock, self._real_time = clock or time.monotonic, clock is None
        self._chance = np.random.default_rng(0)
        self._drives: Sequence[Drive | None] = [None] * robot.JOINT_COUNT
        self._shafts = {robot.MOUTH: Shaft(0.0, links.JOINT_RANGES[robot.MOUTH])}
        self._hands: dict[int, list[float]] = {}
        """The angles that a hand has yet to reach. It holds the last, unless that is NaN."""
        self._tip, self._tip_wanted = np.zeros(2), np.zeros(2)
        self._was_home = False
        model = self.twin.model
        self._dampings, self._limits = model.dof_damping.copy(), model.actuator_forcerange.copy()

    def lift(self) -> None:
        self._tip[:] = self._tip_wanted[:] = 0
        self.twin.lift()

    def put_down(self) -> None:
        """Upright on the floor, and steadied until a policy drives."""
        self._hands.clear()
        self._was_home = False
        self.twin.place("held")

    def tip(self, roll: float, pitch: float) -> None:
        if not self.twin.lifted:
            self.lift()
        self._tip_wanted[:] = roll, pitch

    def hold(self, joint: int, angle: float) -> None:
        low, high = links.JOINT_RANGES[joint]
        self._hands[joint] = [min(max(angle, low), high)]

    def wiggle(self, joint: int) -> None:
        start, middle = self._link_angle(joint), sum(links.JOINT_RANGES[joint]) / 2
        self.hold(joint, start + math.copysign(_WIGGLE_RAD, middle - start))
        self._hands[joint] += [start, math.nan]

    def hands_off(self) -> None:
        self._hands.clear()

    def loosen(self, joint: int) -> None:
        self._shafts[joint] = Shaft(self._link_angle(joint))

    def read(self, sample: Sample) -> None:
        self._advance()
        self.twin.read(sample)
        sample.currents_ma[_DRIVEN] = self.twin.joint_torques * _MA_PER_NM
        for joint, shaft in self._shafts.items():
            sample.positions[joint], sample.velocities[joint] = shaft.angle, shaft.velocity
            sample.currents_ma[joint] = shaft.torque * _MA_PER_NM
        if self.noise_rad:
            sample.positions += self._chance.normal(0, self.noise_rad, robot.JOINT_COUNT)
            sample.currents_ma += self._chance.normal(0, 5000 * self.noise_rad, robot.JOINT_COUNT)

    def drive(self, drives: Sequence[Drive | None], goals_written: bool) -> None:
        if self._real_time:
            self._advance()
        twin, self._drives = self.twin, drives
        rows = [
            drive if drive and joint not in self._shafts else Drive(_HOME[joint], 0, 0, 0)
            for joint, drive in enumerate(drives)
        ]
        goals, gains, supplies, efforts = np.array(rows).T
        powered = supplies > 0
        fresh = (powered & ~twin.powered)[_DRIVEN]
        twin.set_gain(gains * supplies * self.strengths)
        twin.set_torque(powered)
        twin.model.actuator_forcerange[:] = self._limits * (efforts * self.strengths)[_DRIVEN, None]
        if twin.held and powered.any():
            self._mind_hand(float(np.abs(goals - _HOME).max()))
        # A limp servo's target is where it is, so that nothing stale acts when torque comes on.
        goals[_DRIVEN] = np.where(powered[_DRIVEN], goals[_DRIVEN], twin.data.qpos[7:])
        twin.data.ctrl[fresh] = goals[_DRIVEN][fresh]
        if twin.held:  # the twin then moves joints straight to their targets
            goals[list(self.stuck)] = [self._link_angle(joint) for joint in self.stuck]
        if goals_written or fresh.any():
            twin.set_targets(goals)

    def close(self) -> None:
        pass

    def _mind_hand(self, from_home: float) -> None:
        if self._was_home and from_home > _LEFT_HOME_RAD:
            self.twin.let_go()
        self._was_home |= from_home < _AT_HOME_RAD

    def _advance(self) -> None:
        twin, steps = self.twin, self.twin.steps
        held = [joint for joint in self._hands if not self._drives[joint]]
        twin.model.dof_damping[:] = self._dampings
        for joint in {*self.stuck, *held} - {robot.MOUTH}:
            twin.model.dof_damping[6 + _DRIVEN.index(joint)] = _RIGID
        twin.catch_up(self._clock())
        if not (steps := twin.steps - steps):
            return
        reach = _HAND_RAD_S * steps * twin.step_s
        for joint in held:
            self._move_by_hand(joint, reach)
        if twin.lifted:
            self._tip += np.clip(self._tip_wanted - self._tip, -reach, reach)
            twin.trunk[3:] = from_angles(*self._tip)
        for joint, shaft in self._shafts.items():
            for _ in range(steps if self._drives[joint] or shaft.velocity or shaft.torque else 0):
                self._turn(joint, shaft)

    def _link_angle(self, joint: int) -> float:
        if joint == robot.MOUTH:
            return self._shafts[joint].angle
        return float(self.twin.data.qpos[7 + _DRIVEN.index(joint)])

    def _move_by_hand(self, joint: int, reach: float) -> None:
        stages, angle = self._hands[joint], self._link_angle(joint)
        if math.isnan(stages[0]):
            del self._hands[joint]
            return
        if joint not in self.stuck:
            angle += min(max(stages[0] - angle, -reach), reach)
        if joint != robot.MOUTH:
            self.twin.data.qpos[7 + _DRIVEN.index(joint)] = angle
        elif self._shafts[joint].stops == links.JOINT_RANGES[joint]:  # its horn is on
            self._shafts[joint].angle = angle
        else:
            angle = stages[0]
        if len(stages) > 1 and (abs(stages[0] - angle) < 1e-9 or joint in self.stuck):
            del stages[0]

    def _turn(self, joint: int, shaft: Shaft) -> None:
        variation, step_s, drive = self.twin.figures, self.twin.step_s, self._drives[joint]
        shaft.torque = 0.0
        if drive:
            supply = drive.supply * variation.volts / links.NOMINAL_VOLTS
            stiffness = links.STIFFNESS * variation.stiffness * supply / links.NOMINAL_GAIN
            pull = stiffness * drive.gain * (drive.goal - shaft.angle)
            limit = links.TORQUE_LIMIT * drive.effort
            shaft.torque = self.strengths[joint] * min(max(pull, -limit), limit)
        momentum = links.ARMATURE * shaft.velocity + shaft.torque * step_s
        friction = links.DRY_FRICTION * variation.dry_friction * step_s
        momentum -= min(max(momentum, -friction), friction)
        shaft.velocity = momentum / (links.ARMATURE + links.DAMPING * variation.damping * step_s)
        angle = shaft.angle + shaft.velocity * step_s
        if joint in self.stuck or not shaft.stops[0] <= angle <= shaft.stops[1]:
            shaft.velocity = 0.0
        else:
            shaft.angle = angle

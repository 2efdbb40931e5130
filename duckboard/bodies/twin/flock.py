"""Many twins, each with figures of its own, stepped together. The one home of their physics."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from duckboard import robot
from duckboard.bodies.body import Floats, Sample
from duckboard.bodies.twin import servo
from duckboard.bodies.twin.engine import engine
from duckboard.bodies.twin.figures import JOINTS, LONGEST_DELAY_MS, Figures
from duckboard.bodies.twin.model import IMU_READINGS, LOADS, LONGEST_STEP_S, Model
from duckboard.robot import links
from duckboard.robot.kinematics import from_angles

Stance = Literal["standing", "seat", "back", "front"]
Indices = NDArray[np.intp]

HOME = np.take(robot.HOME_POSE, robot.POLICY_JOINTS)
_SEAT = np.array([0, 0, -0.5236, 1.0472, 0, 0.5, 1.6, 0, 0, 0, 0, 0.5236, -1.0472, 0])
_PITCHES = {"back": -math.pi / 2, "front": math.pi / 2}
_CLEARANCE = 0.003  # m above the floor, as training starts it
_START_TIME = 1e6  # MuJoCo sets the time back to zero when a body blows up
_TIGHTEST_RAD = 1e-4  # MuJoCo's limits need some room between them
_NOISE = (0.03,) * 3 + (0.01,) * 3  # of the gyro and of gravity, each way, as in training
_NOISE_ROWS = 4093
_IMMOVABLE = 1e4
# Beside such inertia the solver would stop too soon, and limp joints would chatter.
_PINNED_TOLERANCE = 1e-14
_COLUMNS = np.add.outer(np.arange(3) * robot.JOINT_COUNT, robot.POLICY_JOINTS).ravel()


class Flock:
    """For one thread at a time. Arrays have a row for each body, and the 14 joints of a policy.

    A body's run depends on its figures, its seed and its inputs, and never on the other bodies.
    """

    def __init__(
        self,
        figures: Sequence[Figures],
        hz: int = robot.CONTROL_HZ,
        seed: int = 0,
        model_file: Path | None = None,
    ) -> None:
        self.model = model = Model(model_file)
        options, count = model.compiled.opt, len(figures)
        self.tick_steps = math.ceil(round(1 / hz / min(options.timestep, LONGEST_STEP_S), 6))
        self.step_s = options.timestep = 1 / hz / self.tick_steps
        self.batch = batch = engine().batch.Batch(model.compiled, count, 1)
        self.figures = list(figures)
        self._all = np.arange(count)
        self._qpos, self._qvel, self._times = map(batch.bind, ("qpos", "qvel", "time"))
        self._sensors, self._frictions = batch.bind("sensordata"), batch.expand("dof_frictionloss")
        shape = count, len(JOINTS)

        self.targets = np.zeros(shape)
        """As the encoders read. They act after each body's delay."""
        self.gains = np.full(shape, float(links.NOMINAL_GAIN))
        """The position P register."""
        self.powered = np.ones(shape, bool)
        self.duty_limits = np.ones(shape)
        """The share of the supply's voltage that a servo may use."""
        self.trunks: Floats = self._qpos[:, model.trunk_qpos]
        """The truth, as a live view: x, y, z, then the quaternion w, x, y, z."""
        self.trunk_velocities: Floats = self._qvel[:, model.trunk_dofs]
        """Likewise: linear in the world's frame, then angular in the trunk's."""
        self.torques: Floats = batch.bind("ctrl")[:, model.motors]
        """Likewise: the motors' own, in N m, before friction."""
        self.readings = np.zeros((count, Sample.SIZE))
        """Filled by `sense`. Each row is the `values` of a Sample, with the mouth at zero."""
        self.duties = np.zeros(shape)
        """What each servo last asked of the supply's voltage, from -1 to 1."""
        self.imu_lag_steps = self.tick_steps

        self._strengths, self._extra_frictions, self._gear_frictions = np.zeros((3, *shape))
        self._offsets, self._supply_amps, self._loads = np.zeros((3, *shape))
        self.volts, self._sags, self._duty_per_gain_rad = np.zeros((3, count, 1))
        # The newest is last in each of these histories, which have a row for each step.
        longest = round(LONGEST_DELAY_MS / 1000 / self.step_s)
        self._written = np.zeros((longest + self.tick_steps, *shape))
        self._speeds = np.zeros((self.tick_steps, *shape))
        self._imu = np.zeros((self.tick_steps, count, 10))
        self._due = np.zeros((self.tick_steps, count), np.intp)
        self._noise = np.random.default_rng(0).uniform(-1, 1, (_NOISE_ROWS, 6)) * _NOISE
        self._noise_rows = np.zeros(count, np.intp)
        self._heights: dict[Stance, float] = {}
        for index, each in enumerate(figures):
            self.become(index, each)
        self.reset(self._all, seed * count + self._all)

    def become(self, index: int, figures: Figures) -> None:
        """It may be in motion. An author's model takes them as changes to its own figures."""
        model, built, expand = self.model, self.model.compiled, self.batch.expand
        self.figures[index] = figures
        joints = [figures.joint(name) for name in JOINTS]
        self._strengths[index] = [joint.strength for joint in joints]
        self._extra_frictions[index] = [joint.friction_nm for joint in joints]
        self._gear_frictions[index] = [joint.gear_friction for joint in joints]
        self._offsets[index] = [joint.offset_rad for joint in joints]
        self.volts[index], self._sags[index] = figures.volts, figures.sag_volts_per_nm
        self._duty_per_gain_rad[index] = servo.DUTY_PER_GAIN_RAD * figures.stiffness
        delay_steps = round(figures.delay_ms / 1000 / self.step_s)
        self._due[:, index] = np.arange(-self.tick_steps, 0) - delay_steps

        shares = np.array([[joint.backlash_deg / links.BACKLASH_DEG] for joint in joints])
        plays = built.jnt_range[model.play_joints] * shares
        expand("jnt_range")[index, model.play_joints] = plays + (-_TIGHTEST_RAD, _TIGHTEST_RAD) * (
            np.ptp(plays, axis=1, keepdims=True) < _TIGHTEST_RAD
        )
        expand("geom_friction")[index, :, 0] = built.geom_friction[:, 0] * figures.floor_friction
        armatures = expand("dof_armature")[index]
        armatures[model.gear_dofs] = servo.ROTOR_INERTIA * figures.rotor_inertia
        for body, grams in (model.trunk, figures.trunk_extra_g), (model.head, figures.head_extra_g):
            factor = max(1 + grams / 1000 / built.body_mass[body], 0.1)
            expand("body_mass")[index, body] = built.body_mass[body] * factor
            expand("body_inertia")[index, body] = built.body_inertia[body] * factor
        shift = np.divide(figures.trunk_shift_mm, 1000)
        expand("body_ipos")[index, model.trunk] = built.body_ipos[model.trunk] + shift
        tilt = map(math.radians, (figures.imu_roll_deg, figures.imu_pitch_deg))
        expand("site_quat")[index, model.imu] = from_angles(*tilt)
        # The solver's constants are those of a free trunk, even while it is pinned.
        pinned, armatures[model.trunk_dofs] = armatures[model.trunk_dofs].copy(), 0
        self.batch.set_const([index])
        armatures[model.trunk_dofs] = pinned

    def reset(self, which: Indices, seeds: Indices | int | None = None) -> None:
        """Stand those at the origin. `seeds` choose their sensors' noise."""
        self.batch.reset(which, stage=0)
        self.trunks[which, :2] = 0
        if seeds is not None:
            self._noise_rows[which] = np.asarray(seeds) % _NOISE_ROWS * 1597
        self.place(which, "standing")

    def place(self, which: Indices, stance: Stance) -> None:
        """At rest where they are, facing along x, with their targets where their joints are."""
        readings = _SEAT if stance == "seat" else HOME
        quat = from_angles(pitch=_PITCHES.get(stance, 0.0))
        if stance not in self._heights:
            self._heights[stance] = self.model.touching_height(readings, quat) + _CLEARANCE
        self.trunks[which, 2:] = self._heights[stance], *quat
        self._times[which] = _START_TIME
        self._qvel[which] = self.torques[which] = self._supply_amps[which] = self._loads[which] = 0
        self.targets[which] = self._written[:, which] = readings
        for index in which:
            self.set_readings(index, readings)
        self.refresh(which)

    def refresh(self, which: Indices) -> None:
        """After a body was moved by hand, so that its late sensors show how it is now."""
        self.batch.forward(which)
        self._speeds[:, which] = 0
        self._imu[:, which] = self._sensors[which, IMU_READINGS]

    @property
    def angles(self) -> Floats:
        """The truth, at the output shafts."""
        angles: Floats = self._qpos[:, self.model.gear_qpos] + self._qpos[:, self.model.play_qpos]
        return angles

    @property
    def encoders(self) -> Floats:
        """What they read, before rounding to counts."""
        return self.angles + self._offsets

    @property
    def blown_up(self) -> NDArray[np.bool_]:
        """Such a body means nothing until it is reset."""
        blown: NDArray[np.bool_] = self._times.ravel() < _START_TIME
        return blown

    def set_readings(self, index: int, readings: Floats) -> None:
        """Turn one body's joints by hand, until their encoders read this. NaN leaves one alone."""
        qpos, model, left = self._qpos[index], self.model, np.isnan(readings)
        qpos[model.gear_qpos] = np.where(
            left, qpos[model.gear_qpos], readings - self._offsets[index]
        )
        qpos[model.play_qpos] *= left
        self._qvel[index, model.gear_dofs] *= left
        self._qvel[index, model.play_dofs] *= left

    def forget_targets(self, index: int, joints: NDArray[np.bool_]) -> None:
        """Those joints' present targets act at once, and the ones on their way never."""
        self._written[:, index, joints] = self.targets[index, joints]

    def pin(self, index: int, pinned: bool) -> None:
        """Give a trunk such inertia that its limbs cannot move it."""
        self.batch.expand("dof_armature")[index, self.model.trunk_dofs] = _IMMOVABLE * pinned
        tolerance = _PINNED_TOLERANCE if pinned else self.model.compiled.opt.tolerance
        self.batch.expand("opt.tolerance")[index] = tolerance

    def tick(self, which: Indices | None = None) -> None:
        """Advance by one period of the control loop. Bodies left out must be reset before use."""
        self.advance(self.tick_steps, which)

    def advance(self, steps: int, which: Indices | None = None) -> None:
        while steps > 0:
            self._advance(min(steps, self.tick_steps), which)
            steps -= self.tick_steps

    def sense(self, which: Indices | slice = slice(None)) -> None:
        """Positions are fresh. Velocities and the IMU are a tick old, as on the bus."""
        readings = np.zeros_like(self.readings)
        joints = (
            np.rint(self.encoders * (1 / servo.COUNT_RAD)) * servo.COUNT_RAD,
            np.rint(self._speeds[0] * (1 / servo.COUNT_RAD_S)) * servo.COUNT_RAD_S,
            np.rint(np.abs(self._supply_amps) * 1000),
        )
        readings[:, _COLUMNS] = np.concatenate(joints, axis=1)
        readings[:, -10:] = self._imu[-max(self.imu_lag_steps, 1)]
        readings[:, -10:-4] += self._noise.take(self._noise_rows, axis=0, mode="wrap")
        self.readings[which] = readings[which]
        self._noise_rows[which] = (self._noise_rows[which] + 1) % _NOISE_ROWS

    def _advance(self, steps: int, which: Indices | None) -> None:
        model, qpos, qvel, written = self.model, self._qpos, self._qvel, self._written
        written[:-steps] = written[steps:]
        written[-steps:] = self.targets
        goals = written[self._due[-steps:], self._all] - self._offsets
        if steps < self.tick_steps:
            self._speeds[:-steps], self._imu[:-steps] = self._speeds[steps:], self._imu[steps:]
        duty_per_rad = self.gains * self._duty_per_gain_rad
        nm_per_amp = self._strengths * self.powered * servo.NM_PER_AMP
        highest, lowest = self.duty_limits, -self.duty_limits
        lowest_volts = np.minimum(self.volts, servo.LOWEST_VOLTS)
        effort = np.abs(self.torques)
        for row, duty in enumerate(goals, -steps):
            # The encoder is on the output shaft, so the error includes the backlash.
            duty -= qpos[:, model.gear_qpos]
            duty -= qpos[:, model.play_qpos]
            duty *= duty_per_rad
            np.maximum(np.minimum(duty, highest, out=duty), lowest, out=duty)
            sagged = self.volts - self._sags * np.add.reduce(effort, axis=1, keepdims=True)
            speed = qvel[:, model.gear_dofs]
            amps = servo.motor_amps(duty, np.maximum(sagged, lowest_volts), speed)
            effort = np.abs(np.multiply(amps, nm_per_amp, out=self.torques))
            friction = servo.dry_friction(effort, self._loads, speed)
            friction *= self._gear_frictions
            self._frictions[:, model.gear_dofs] = friction + self._extra_frictions
            np.add(speed, qvel[:, model.play_dofs], out=self._speeds[row])
            self.batch.step(which)
            # After a step, MuJoCo's sensors describe the moment at which it began.
            self._imu[row] = self._sensors[:, IMU_READINGS]
            self._loads[:] = self._sensors[:, LOADS]
        self.duties = duty
        np.multiply(duty * amps, self.powered, out=self._supply_amps)

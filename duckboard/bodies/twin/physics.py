"""The robot in MuJoCo, for whoever drives it: the agent, a trial, or the emulated bus."""

import math
from collections import deque
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from duckboard import robot
from duckboard.bodies.body import Floats, Sample
from duckboard.bodies.twin.engine import engine
from duckboard.bodies.twin.model import (
    IMU,
    JOINTS,
    LONGEST_STEP_S,
    TwinModelFault,
    build_model,
    servo_name,
)
from duckboard.bodies.twin.variation import NOMINAL, Variation
from duckboard.robot import links
from duckboard.robot.kinematics import from_angles

Place = Literal["held", "standing", "seat", "back", "front"]

_DRIVEN = np.array(robot.POLICY_JOINTS)
_HOME = np.array(robot.HOME_POSE)
_SEAT = np.array([0, 0, -0.5236, 1.0472, 0, 0.5, 1.6, 0, 0, 0, 0, 0, 0.5236, -1.0472, 0])
_PITCHES = {"back": -math.pi / 2, "front": math.pi / 2}
_CLEARANCE = 0.003  # m above the floor, as training starts it
_LIFT = 0.15
# On the bus a goal is a whole count, and may come of a position that was rounded too.
_AT_HOME_RAD = 2.6 * math.tau / 4096
_DOWN_COSINE, _UP_COSINE = 0.5, 0.9  # tipped past 60 degrees; back within 26
_LONGEST_CATCH_UP_S = 2.0
_MA_PER_NM = 1500 / 0.52  # the XL330-M288's stall current over its stall torque
# Far more inertia than this costs the solver its precision, and limp joints chatter.
_IMMOVABLE = 1e4


class Twin:
    """For one thread at a time. Arrays have the robot's 15 joints; the mouth has no physics.

    It starts upright at the home pose, in a hand, with torque off. The hand lets go when the
    targets of powered joints have been at home and leave it, which is a policy's first step.
    """

    def __init__(
        self,
        variation: Variation = NOMINAL,
        model_file: Path | None = None,
        hz: int = robot.CONTROL_HZ,
    ) -> None:
        self._mujoco, self._file = engine(), model_file
        self.model = model = build_model(model_file)
        self.data = data = self._mujoco.MjData(model)
        self.tick_steps = math.ceil(round(1 / hz / min(model.opt.timestep, LONGEST_STEP_S), 6))
        self.step_s = model.opt.timestep = 1 / hz / self.tick_steps

        joints = [model.joint(name) for name in JOINTS]
        self._qposes = np.array([joint.qposadr[0] for joint in joints])
        self._dofs = np.array([joint.dofadr[0] for joint in joints])
        first = model.actuator(servo_name(JOINTS[0])).id
        self._servos = slice(first, first + len(JOINTS))
        # Indices for 15 joints, so that one call reads them all. The mouth's is overwritten.
        self._widened = np.insert(np.arange(len(JOINTS)), robot.MOUTH, 0)
        self._all_qposes, self._all_dofs = self._qposes[self._widened], self._dofs[self._widened]
        trunk = model.site(IMU).bodyid[0]
        free = model.joint(model.body_jntadr[trunk])
        self._trunk_dofs = slice(free.dofadr[0], free.dofadr[0] + 6)

        self.trunk: Floats = data.qpos[free.qposadr[0] :][:7]
        """The truth, as a live view: x, y, z, then the quaternion w, x, y, z."""
        self.trunk_velocity: Floats = data.qvel[self._trunk_dofs]
        """Likewise: linear in the world's frame, then angular in the trunk's."""
        self.joint_torques: Floats = data.actuator_force[self._servos]
        """Likewise, in N m, of the 14 joints that policies drive."""
        self._qpos, self._qvel, self._ctrl = data.qpos, data.qvel, data.ctrl[self._servos]
        self._imu, self._axes = data.sensordata[-10:], data.xmat[trunk]
        self._trunk_body = trunk

        varied = ("body_mass", "body_inertia", "geom_friction", "dof_damping", "dof_frictionloss")
        servo = ("actuator_gainprm", "actuator_biasprm", "actuator_forcerange", "dof_armature")
        self._built = {name: getattr(model, name).copy() for name in varied + servo}
        self._heights: dict[str, float] = {}
        self._pending: deque[tuple[int, Floats]] = deque()
        self.held: bool
        self.down: bool
        self.gains = np.zeros(robot.JOINT_COUNT)
        self.powered = np.zeros(robot.JOINT_COUNT, bool)
        self.variation = variation
        self.reset(variation)

    def reset(self, variation: Variation | None = None) -> None:
        """As new, at the origin and time zero. The same inputs then give the same run."""
        if variation is not None:
            self._vary(variation)
        self._mujoco.mj_resetData(self.model, self.data)
        self.data.time = 1.0  # so that a blow-up shows, which sets it back to zero
        self.trunk[:2] = 0
        self.steps = self.falls = 0
        self._clock: float | None = None
        self.gains[:], self.powered[:] = links.NOMINAL_GAIN, False
        self._tune_servos()
        self.place("held")

    @property
    def time(self) -> float:
        return self.steps * self.step_s

    def set_targets(self, targets: Floats) -> None:
        """They act after the variation's delay."""
        driven = targets.take(_DRIVEN)
        if self.powered[robot.MOUTH]:
            self._mouth = targets[robot.MOUTH]
        if self.held:
            self._mind_hand(driven)
        self._pending.append((self.steps + self._delay_steps, driven))

    def set_gain(self, gains: ArrayLike) -> None:
        """The position P register: one value for all joints, or one for each."""
        self.gains[:] = gains
        self._tune_servos()

    def set_torque(self, on: ArrayLike) -> None:
        """One value for all joints, or one for each."""
        self.powered[:] = on
        self._tune_servos()

    def tick(self) -> None:
        """Advance by one period of the control loop."""
        self.advance(self.tick_steps)

    def catch_up(self, now: float) -> None:
        """Advance to a clock's reading, in seconds. The first call only notes it."""
        since = max(now if self._clock is None else self._clock, now - _LONGEST_CATCH_UP_S)
        due = max(0, int((now - since) / self.step_s + 1e-6))
        self._clock = since + due * self.step_s
        self.advance(due)

    def advance(self, steps: int) -> None:
        """Raises TwinModelFault, and is reset, if the physics blows up."""
        end, pending = self.steps + steps, self._pending
        while pending and pending[0][0] <= end:
            due, driven = pending.popleft()
            self._step_to(due)
            self._ctrl[...] = driven
        self._step_to(end)
        upright = self._axes[8]
        if upright < _DOWN_COSINE:
            self.falls += not self.down
            self.down = True
        elif upright > _UP_COSINE:
            self.down = False

    def read(self, sample: Sample) -> None:
        """What the servos and the IMU would report. The currents are estimated from torque."""
        currents, mouth = sample.currents_ma, robot.MOUTH
        self._qpos.take(self._all_qposes, None, sample.positions, "clip")
        self._qvel.take(self._all_dofs, None, sample.velocities, "clip")
        self.joint_torques.take(self._widened, None, currents, "clip")
        np.multiply(np.abs(currents, currents), _MA_PER_NM, currents)
        sample.positions[mouth] = self._mouth
        sample.velocities[mouth] = currents[mouth] = 0.0
        sample.values[-10:] = self._imu
        sample.imu_ready = sample.has_currents = True

    def let_go(self) -> None:
        """Open the hand, whether it holds the robot on the floor or in the air."""
        self.held = self.lifted = False
        self.model.dof_armature[:] = self._built["dof_armature"]

    def lift(self) -> None:
        """Hold the trunk upright in the air, with the joints free, until `place` or `let_go`."""
        self.held, self.lifted = False, True
        self.trunk[2:] = self._heights["held"] + _LIFT, *links.IDENTITY
        self.trunk_velocity[:] = 0
        self.model.dof_armature[self._trunk_dofs] = _IMMOVABLE
        self._mujoco.mj_forward(self.model, self.data)

    def push(self, x: float, y: float) -> None:
        """Add to the trunk's velocity, in m/s in the world's frame."""
        if not (self.held or self.lifted):
            self.trunk_velocity[:2] += x, y

    def place(self, pose: Place) -> None:
        """Put it at rest where it is, facing along x, with its targets where its joints are."""
        self.let_go()
        self.held, self.down = pose == "held", pose in _PITCHES
        self._was_home, self._mouth = False, 0.0
        self._pending.clear()
        self._qvel[:] = 0
        self._qpos[self._qposes] = self._ctrl[:] = (_SEAT if pose == "seat" else _HOME)[_DRIVEN]
        self.trunk[3:] = from_angles(pitch=_PITCHES.get(pose, 0.0))
        if pose not in self._heights:
            self._heights[pose] = self._touching_height() + _CLEARANCE
        self.trunk[2] = self._heights[pose]
        self._mujoco.mj_forward(self.model, self.data)

    def _step_to(self, step: int) -> None:
        count, self.steps = step - self.steps, step
        if count and not self.held:
            data = self.data
            before, lifted_to = data.time, self.trunk.copy() if self.lifted else None
            self._mujoco.mj_step(self.model, data, count)
            if data.time < before + (count - 0.5) * self.step_s:
                self.reset()
                raise self._fault("blew up", "accelerations that are huge or not finite")
            if lifted_to is not None:  # inertia alone would let the trunk sink
                self.trunk[:], self.trunk_velocity[:] = lifted_to, 0

    def _mind_hand(self, driven: Floats) -> None:
        powered = self.powered[_DRIVEN]
        at_home = bool(np.abs(driven - _HOME[_DRIVEN]).max() < _AT_HOME_RAD)
        if powered.any() and self._was_home and not at_home:
            self.let_go()
        elif not at_home or not self._was_home:
            # In the hand there is no physics, and a ramp moves the joints as it asks.
            self._qpos[self._qposes[powered]] = driven[powered]
        self._was_home = at_home

    def _touching_height(self) -> float:
        model, data = self.model, self.data
        low, high = -1.0, 1.0
        for _ in range(16):
            self.trunk[2] = middle = (low + high) / 2
            self._mujoco.mj_fwdPosition(model, data)
            bodies = model.geom_bodyid[data.contact.geom]
            ours, fixed = (
                model.body_rootid[bodies] == self._trunk_body,
                model.body_weldid[bodies] == 0,
            )
            touches = (ours.any(axis=1) & fixed.any(axis=1)).any()
            low, high = (middle, high) if touches else (low, middle)
        if low == -1.0 or high == 1.0:
            raise self._fault("cannot stand", "no height within 1 m at which it meets the floor")
        return high

    def _vary(self, variation: Variation) -> None:
        model, built = self.model, self._built
        self.variation = variation
        self._delay_steps = round(variation.delay_s / self.step_s)
        self.let_go()
        for name, factor in (
            ("body_mass", variation.mass),
            ("body_inertia", variation.mass),
            ("geom_friction", variation.floor_friction),
            ("dof_damping", variation.damping),
            ("dof_frictionloss", variation.dry_friction),
            ("actuator_forcerange", variation.torque_limit * variation.volts / links.NOMINAL_VOLTS),
        ):
            getattr(model, name)[:] = built[name] * factor
        imu = model.site(IMU)
        imu.quat[:] = from_angles(variation.imu_roll, variation.imu_pitch)
        self._mujoco.mj_setConst(model, self.data)
        imu.sameframe[:] = 0  # or MuJoCo would skip the site's own rotation

    def _tune_servos(self) -> None:
        model, built, servos, variation = self.model, self._built, self._servos, self.variation
        supply = variation.stiffness * variation.volts / links.NOMINAL_VOLTS
        factors = (self.gains * self.powered)[_DRIVEN] * (supply / links.NOMINAL_GAIN)
        model.actuator_gainprm[servos, 0] = stiffness = (
            built["actuator_gainprm"][servos, 0] * factors
        )
        model.actuator_biasprm[servos, 1] = -stiffness

    def _fault(self, what: str, found: str) -> TwinModelFault:
        return TwinModelFault(
            f"the simulated robot {what}: {found}",
            expected="a model that stands on a floor and steps stably",
            found=found,
            fix="check the model's contact shapes, masses, armature and time step",
            path=self._file,
        )

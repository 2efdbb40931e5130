"""One twin, with a hand to hold it, for the agent and the emulated bus."""

from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from duckboard import robot
from duckboard.bodies.body import Floats, Sample
from duckboard.bodies.twin.figures import NOMINAL, Figures
from duckboard.bodies.twin.flock import HOME, Flock, Stance
from duckboard.bodies.twin.servo import COUNT_RAD
from duckboard.robot import links

Place = Literal["held"] | Stance

_DRIVEN = np.array(robot.POLICY_JOINTS)
# A real robot's stops lie a little outside the model's ranges.
_LOWEST, _HIGHEST = np.transpose(np.add(links.JOINT_RANGES, (-0.25, 0.25)))[:, _DRIVEN]
_ONLY = np.array([0])
_LIFTED_HEIGHT = links.STANDING_HEIGHT + 0.15
# On the bus a goal is a whole count, and may come of a position that was rounded too.
_AT_HOME_RAD = 2.6 * COUNT_RAD
_DOWN_COSINE, _UP_COSINE = 0.5, 0.9  # tipped past 60 degrees; back within 26
_LONGEST_CATCH_UP_S = 2.0


class Twin:
    """For one thread at a time. Arrays have the robot's 15 joints; the mouth has no physics.

    It starts upright at the home pose, in a hand, with torque off. The hand lets go when the
    targets of powered joints have been at home and leave it, which is a policy's first step.
    """

    def __init__(
        self,
        figures: Figures = NOMINAL,
        model_file: Path | None = None,
        hz: int = robot.CONTROL_HZ,
    ) -> None:
        self.flock = flock = Flock([figures], hz, model_file=model_file)
        self.tick_steps, self.step_s = flock.tick_steps, flock.step_s
        self.trunk: Floats = flock.trunks[0]
        """The truth, as a live view: x, y, z, then the quaternion w, x, y, z."""
        self.trunk_velocity: Floats = flock.trunk_velocities[0]
        """Likewise: linear in the world's frame, then angular in the trunk's."""
        self.held: bool
        self.down: bool
        self.powered = np.zeros(robot.JOINT_COUNT, bool)
        self.reset()

    @property
    def figures(self) -> Figures:
        """They may be changed at any time, as when a part breaks."""
        return self.flock.figures[0]

    @figures.setter
    def figures(self, figures: Figures) -> None:
        self.flock.become(0, figures)

    def reset(self, figures: Figures | None = None) -> None:
        """As new, at the origin and time zero. The same inputs then give the same run."""
        if figures is not None:
            self.figures = figures
        self.flock.reset(_ONLY, 0)
        self.steps = self.falls = 0
        self._clock: float | None = None
        self.set_gain(links.NOMINAL_GAIN)
        self.set_torque(False)
        self.place("held")

    @property
    def time(self) -> float:
        return self.steps * self.step_s

    def set_targets(self, targets: Floats) -> None:
        """They act after the figures' delay."""
        self.flock.targets[0] = driven = targets.take(_DRIVEN)
        if self.powered[robot.MOUTH]:
            self._mouth = targets[robot.MOUTH]
        if self.held:
            self._mind_hand(driven)

    def set_gain(self, gains: ArrayLike) -> None:
        """The position P register: one value for all joints, or one for each."""
        self.flock.gains[0] = np.broadcast_to(gains, robot.JOINT_COUNT)[_DRIVEN]

    def set_torque(self, on: ArrayLike) -> None:
        """One value for all joints, or one for each."""
        self.powered[:] = on
        self.flock.powered[0] = self.powered[_DRIVEN]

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
        self.steps += steps
        if self.held:
            return
        lifted_to = self.trunk.copy() if self.lifted else None
        self.flock.advance(steps)
        if self.flock.blown_up[0]:
            self.reset()
            raise self.flock.model.blow_up()
        if lifted_to is not None:  # inertia alone would let the trunk sink
            self.trunk[:], self.trunk_velocity[:] = lifted_to, 0
        x, y = self.trunk[4:6].tolist()
        upright = 1 - 2 * (x * x + y * y)
        if upright < _DOWN_COSINE:
            self.falls += not self.down
            self.down = True
        elif upright > _UP_COSINE:
            self.down = False

    def read(self, sample: Sample) -> None:
        """What the servos and the IMU would report."""
        self.flock.sense()
        sample.values[:] = self.flock.readings[0]
        sample.positions[robot.MOUTH] = self._mouth
        sample.imu_ready = sample.has_currents = True

    def let_go(self) -> None:
        """Open the hand, whether it holds the robot on the floor or in the air."""
        self.held = self.lifted = False
        self.flock.pin(0, False)

    def lift(self) -> None:
        """Hold the trunk upright in the air, with the joints free, until `place` or `let_go`."""
        self.held, self.lifted = False, True
        self.trunk[2:] = _LIFTED_HEIGHT, *links.IDENTITY
        self.trunk_velocity[:] = 0
        self.flock.pin(0, True)
        self.flock.refresh(_ONLY)

    def push(self, x: float, y: float) -> None:
        """Add to the trunk's velocity, in m/s in the world's frame."""
        if not (self.held or self.lifted):
            self.trunk_velocity[:2] += x, y

    def place(self, pose: Place) -> None:
        """Put it at rest where it is, facing along x, with its targets where its joints are."""
        self.let_go()
        self.held, self.down = pose == "held", pose in ("back", "front")
        self._was_home, self._mouth = False, 0.0
        self.flock.place(_ONLY, "standing" if pose == "held" else pose)

    def _mind_hand(self, driven: Floats) -> None:
        powered = self.flock.powered[0]
        at_home = bool(np.abs(driven - HOME).max() < _AT_HOME_RAD)
        if powered.any() and self._was_home and not at_home:
            self.let_go()
        elif not at_home or not self._was_home:
            # In the hand there is no physics, and a ramp moves the joints as far as their stops.
            offsets = [self.figures.joint(robot.JOINT_NAMES[each]).offset_rad for each in _DRIVEN]
            reached = np.clip(driven, _LOWEST + offsets, _HIGHEST + offsets)
            self.flock.set_readings(0, np.where(powered, reached, np.nan))
            self.flock.forget_targets(0, powered)
        self._was_home = at_home

"""Varied twins under the agent's default control law, with random commands, pushes and a reward."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.bodies.twin.figures import Figures
from duckboard.bodies.twin.flock import HOME, Flock
from duckboard.config.settings import Settings
from duckboard.policy import practice
from duckboard.policy.practice import LEGS, MOST_TWIST, Array
from duckboard.slots.plan import plan_slots
from tools.gait.feet import feet, rotations

_SETTINGS = Settings()
_ACTION_SCALE = plan_slots(_SETTINGS.policy).action_scale
_INPUT_MATRIX, _INPUT_BIAS = practice.input_matrix()
# Columns of the flock's readings.
_GYRO, _GRAVITY = slice(-10, -7), slice(-7, -4)
_POSITIONS = np.array(robot.POLICY_JOINTS)
_VELOCITIES = _POSITIONS + robot.JOINT_COUNT
_LEG_SIGNS = np.array([[1], [-1]])

_COMMAND_S, _PUSH_S = 2.5, 4.0  # the mean times between two
_MOST_PUSH = 0.3  # m/s
_RENEWED_BODIES = 6  # in each round
_FALLEN_COSINE, _FALLEN_HEIGHT = 0.88, 0.085

# Strides that reach the whole command are too long for these legs to be safe.
_AIMED_SHARE = np.array([0.6, 0.5, 1.0])
_BACKWARD_SHARE = 0.75  # of the speed forward, since the heels are shorter than the toes
_SPEED_SMOOTHING = 0.12  # so that the sway within a stride counts for little
_STEP_HEIGHT = 0.012
_SERVO_LAG_RAD = 1.4  # of the stride, from an action to the foot's motion
_FEET_APART = 0.065
_FALL_COST = 60.0
# What the critic is told beyond the network's inputs, as its signs in a mirror.
_TRUTH_SIGNS = np.array([1, -1, 1, -1, 1, -1, 1, -1, -1, -1, 1, -1, -1, 1])
CRITIC_WIDTH = practice.INPUT_WIDTH + len(_TRUTH_SIGNS)


@dataclass
class Tally:
    """Of one round."""

    reward: float = 0.0
    falls: int = 0


class Environment:
    observations: Floats
    """As the agent would give them to a policy."""
    inputs: Array
    """The network's, for each body and leg."""
    critic_inputs: Array

    def __init__(self, count: int, seed: int) -> None:
        self._count, self._random, self._draws = count, np.random.default_rng(seed), Random(seed)
        figures = [Figures.draw(self._draws) for _ in range(count)]
        self._flock = Flock(figures, seed=seed)
        self._scales = np.array([self._draw_scale(each) for each in figures])
        self._asked, self._twists, self._speeds = np.zeros((3, count, 3))
        self.clocks, self._headings, self._true_headings = np.zeros((3, count))
        self._actions = np.zeros((count, robot.ACTION_WIDTH))
        self._renewed, self._push = 0, 0.0
        self.tally = Tally()
        self._reset(np.arange(count))
        self._observe()

    def begin_round(self, progress: float) -> None:
        """Replace the oldest bodies. Pushes grow in the first half of a run."""
        self.tally, self._push = Tally(), _MOST_PUSH * min(1, 0.2 + 1.6 * progress)
        oldest = np.sort((self._renewed + np.arange(_RENEWED_BODIES)) % self._count)
        self._renewed += _RENEWED_BODIES
        for body in oldest.tolist():
            self._flock.become(body, figures := Figures.draw(self._draws))
            self._scales[body] = self._draw_scale(figures)
        self._reset(oldest)
        self._observe()

    def step(self, legs: Array) -> tuple[Array, NDArray[np.bool_]]:
        """Returns each body's reward, and whether it fell and began again."""
        flock, before = self._flock, self._actions.copy()
        self._actions[:, LEGS] = (legs * _LEG_SIGNS).reshape(self._count, -1)
        wanted = HOME + self._scales[:, None] * self._actions
        flock.targets[:] += _SETTINGS.policy.legs_lowpass * (wanted - flock.targets)
        pushed = self._chosen(_PUSH_S)
        flock.trunk_velocities[pushed, :2] += self._random.uniform(
            -self._push, self._push, (len(pushed), 2)
        ) * self._random.random((len(pushed), 1))
        flock.tick()
        flock.sense()
        self.clocks += 1
        self._measure()
        self._speeds += _SPEED_SMOOTHING * (self._velocities - self._speeds)
        self._headings = _fade(self._headings, flock.readings[:, _GYRO][:, 2] - self._twists[:, 2])
        self._true_headings = _fade(
            self._true_headings, self._velocities[:, 2] - self._twists[:, 2]
        )
        fell = (self._up[:, 2] < _FALLEN_COSINE) | (flock.trunks[:, 2] < _FALLEN_HEIGHT)
        fell |= flock.blown_up
        rewards = np.where(fell, -_FALL_COST, self._reward(self._actions - before))
        self.tally.reward += rewards.sum()
        self.tally.falls += int(fell.sum())
        self._ask(self._chosen(_COMMAND_S))
        self._twists += _SETTINGS.control.cmd_alpha * (self._asked - self._twists)
        if fell.any():
            self._reset(np.flatnonzero(fell))
        self._observe()
        return rewards.astype(np.float32), fell

    def _draw_scale(self, figures: Figures) -> float:
        """As adapted to the supply, and varied, since an owner may tune it."""
        adapted = _ACTION_SCALE * _SETTINGS.policy.nominal_voltage / figures.volts
        return adapted * self._draws.uniform(0.93, 1.1)

    def _chosen(self, every_s: float) -> NDArray[np.intp]:
        return np.flatnonzero(self._random.random(self._count) * every_s * robot.CONTROL_HZ < 1)

    def _ask(self, bodies: NDArray[np.intp]) -> None:
        """Each axis is often zero and often at its limit, as from a keyboard or a gamepad."""
        shape = len(bodies), 3
        shares = self._random.uniform(-1.25, 1.25, shape).clip(-1, 1)
        self._asked[bodies] = MOST_TWIST * shares * (self._random.random(shape) < (0.55, 0.4, 0.45))

    def _reset(self, bodies: NDArray[np.intp]) -> None:
        self._flock.reset(bodies)
        self._flock.sense()
        for values in (self._twists, self._speeds, self._headings, self._true_headings):
            values[bodies] = 0
        self._actions[bodies] = 0
        self.clocks[bodies] = self._random.integers(practice.STRIDE_TICKS, size=len(bodies))
        self._ask(bodies)
        self._measure()

    def _measure(self) -> None:
        """The truth, which only the reward and the critic may see."""
        flock = self._flock
        axes, (x, y) = rotations(flock.trunks[:, 3:]), flock.trunk_velocities[:, :2].T
        yaws, self._up = np.arctan2(axes[:, 1, 0], axes[:, 0, 0]), axes[:, 2]
        cos, sin = np.cos(yaws), np.sin(yaws)
        turning = (self._up * flock.trunk_velocities[:, 3:]).sum(axis=1)
        self._velocities = np.column_stack([cos * x + sin * y, cos * y - sin * x, turning])
        positions, foot_axes = feet(flock.angles)
        self._left_of_right = positions[:, 0] - positions[:, 1]
        self._left_lift = (self._left_of_right * self._up).sum(axis=1)
        self._toes_up = (foot_axes[..., 0] * self._up[:, None]).sum(axis=2)

    def _phases(self) -> Floats:
        phases: Floats = self.clocks * math.tau / practice.STRIDE_TICKS
        return phases

    def _stepping(self) -> Floats:
        stepping: Floats = np.minimum(np.abs(self._twists) @ (1 / practice.FULL_STEP_TWIST), 1)
        return stepping

    def _speed_errors(self) -> Floats:
        """Where several axes are asked for at once, it aims at less of the two speeds."""
        aimed = _AIMED_SHARE * self._twists
        aimed[:, 0] *= np.where(aimed[:, 0] < 0, _BACKWARD_SHARE, 1)
        load = np.linalg.norm(self._twists / MOST_TWIST, axis=1, keepdims=True)
        aimed[:, :2] /= np.maximum(load, 1)
        errors: Floats = self._speeds - aimed
        return errors

    def _reward(self, changes: Floats) -> Floats:
        """Always positive, so that it never pays to fall."""
        flock, stepping = self._flock, self._stepping()
        lift = stepping * np.sin(self._phases() - _SERVO_LAG_RAD)
        hip_yaws = flock.angles[:, LEGS[::5]]
        still, leg_speeds = 1 - stepping, flock.readings[:, _VELOCITIES[LEGS]]
        costs = {
            "speed": np.abs(self._speed_errors()) @ (6, 6, 0.4),
            "heading": 1.5 * np.abs(self._true_headings),
            # Without this one, it settles for standing still whatever it is asked.
            "step": 2 * np.abs(self._left_lift / _STEP_HEIGHT - lift),
            "tilt": 10 * np.square(self._up[:, :2]).sum(axis=1),
            "wobble": 0.01 * np.square(flock.trunk_velocities[:, 3:]).sum(axis=1),
            "tilted feet": 2 * np.square(self._toes_up).sum(axis=1),
            "splayed feet": 1.5 * np.square(hip_yaws).sum(axis=1),
            "close feet": 15 * np.maximum(_FEET_APART - self._left_of_right[:, 1], 0),
            "jerks": 0.05 * np.square(changes).sum(axis=1),
            "effort": (0.12 - 0.11 * stepping) * np.square(self._actions).sum(axis=1),
            "fidgets": 0.03 * still * np.abs(leg_speeds).sum(axis=1),
        }
        rewards: Floats = 3 * np.exp(-np.sum(list(costs.values()), axis=0) / 2.5)
        return rewards

    def _observe(self) -> None:
        """What the policy's graph computes, for all bodies at once."""
        flock, phases = self._flock, self._phases()[:, None]
        readings, blocks = flock.readings, robot.OBSERVATION_BLOCKS
        seen = np.zeros((self._count, robot.OBSERVATION_WIDTH))
        seen[:, blocks["gyro"]] = readings[:, _GYRO]
        seen[:, blocks["gravity"]] = readings[:, _GRAVITY]
        seen[:, blocks["joint positions"]] = readings[:, _POSITIONS] - HOME
        seen[:, blocks["joint velocities"]] = readings[:, _VELOCITIES]
        seen[:, blocks["previous action"]] = self._actions
        seen[:, blocks["twist command"]] = self._twists
        drive = np.column_stack([self._stepping(), self._twists])
        sources = [seen, drive, drive * np.sin(phases), drive * np.cos(phases), self._headings]
        both = np.column_stack(sources).astype(np.float32) @ _INPUT_MATRIX + _INPUT_BIAS
        self.observations, self.inputs = seen, both.reshape(self._count, 2, -1)
        truth = np.column_stack(
            [
                8 * self._velocities[:, :2],
                4 * flock.trunk_velocities[:, 2],
                self._velocities[:, 2],
                12 * self._speed_errors()[:, :2],
                8 * self._up[:, 0],
                8 * self._up[:, 1],
                self._speeds[:, 2] - self._twists[:, 2],
                6 * self._true_headings,
                100 * (flock.trunks[:, 2] - 0.115),
                self._left_lift / _STEP_HEIGHT,
                30 * self._left_of_right[:, 0],
                50 * (self._left_of_right[:, 1] - 0.085),
            ]
        )
        # The critic sees the second half of each stride in the mirror, and so has half to learn.
        first_half = (self.clocks % practice.STRIDE_TICKS < practice.STRIDE_TICKS / 2)[:, None]
        self.critic_inputs = np.where(
            first_half,
            np.column_stack([self.inputs[:, 0], truth]),
            np.column_stack([self.inputs[:, 1], truth * _TRUTH_SIGNS]),
        ).astype(np.float32)


def _fade(headings: Floats, rates: Floats) -> Floats:
    return practice.HEADING_MEMORY * headings + rates / robot.CONTROL_HZ

"""Moves the twin's figures until its replay matches the recording, by Gauss-Newton steps."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.fit import unknowns
from duckboard.fit.belief import Belief, Evidence, likeliest
from duckboard.fit.replay import ANGLES, Replayer
from duckboard.fit.stretch import Stretch, sample
from duckboard.fit.unknowns import DELAY, HIGHEST, LOWEST, STEPS, UNKNOWNS, USUAL, place
from duckboard.fit.weighing import Weighing
from duckboard.robot import kinematics, links

# Slopes cost a replay for each unknown, so the early, rough ones are taken on a few seconds.
# Each is then used for several steps, which cost one replay each.
# The first reach as far as a fault would, since a little backlash acts unlike a lot.
_ROUNDS = ((3.0, 3.5, 3), (4.0, -1.5, 3), (math.inf, 1.2, 3))
PASSES = 1 + len(_ROUNDS)
_DELAYS_MS = range(0, 90, 10)
_DELAY_STEP_MS = 5
# Friction would hold a joint's error for a whole stride, and the feet would land at other times.
_CORRECTION = 0.25
_OF_ONE_JOINT = np.array([unknown.figure in unknowns.OF_EACH_JOINT for unknown in UNKNOWNS])
_STEP_SHARES = (1.5, 1.0, 0.5)


class Solution(Struct, frozen=True):
    vector: Floats
    belief: Belief
    by_the_clock: bool
    """The ticks lasted as long as their times say. A simulator in lockstep ignores the clock."""


class Solver:
    def __init__(self, volts: float) -> None:
        self._volts, self._replayer = volts, Replayer()

    def errors(self, vectors: Sequence[Floats], pieces: Sequence[Stretch]) -> list[Floats]:
        candidates = [unknowns.candidate(vector, self._volts) for vector in vectors]
        return self._replayer.errors(candidates, pieces, _CORRECTION)

    def solve(self, pieces: Sequence[Stretch], passed: Callable[[], None]) -> Solution:
        vector, by_the_clock = self._first_guess(pieces)
        pieces = pieces if by_the_clock else [piece.evenly_timed() for piece in pieces]
        passed()
        for seconds, reach, count in _ROUNDS:
            some = sample(pieces, seconds) if seconds < math.inf else pieces
            vector, belief = self._round(vector, some, reach, count)
            passed()
        return Solution(vector, belief, by_the_clock)

    def _first_guess(self, pieces: Sequence[Stretch]) -> tuple[Floats, bool]:
        guesses = np.tile(USUAL, (len(_DELAYS_MS), 1))
        guesses[:, DELAY] = _DELAYS_MS
        guesses[:, [place("imu_roll_deg"), place("imu_pitch_deg")]] = _tilt_by_the_feet(pieces)
        some = sample(pieces, 6)
        costs = [
            np.abs(np.concatenate(self.errors(list(guesses), timed), 1)[..., ANGLES]).mean((1, 2))
            for timed in ([piece.evenly_timed() for piece in some], some)
        ]
        by_the_clock, best = np.unravel_index(np.argmin(costs), np.shape(costs))
        return guesses[best].clip(LOWEST, HIGHEST), bool(by_the_clock)

    def _round(
        self, vector: Floats, pieces: Sequence[Stretch], reach: float, count: int
    ) -> tuple[Floats, Belief]:
        steps = STEPS * np.where(_OF_ONE_JOINT, reach, math.copysign(1, reach))
        steps[(vector + steps < LOWEST) | (vector + steps > HIGHEST)] *= -1
        replays = self.errors(list(vector + np.diag(steps)), pieces)
        # Most unknowns hardly move a given joint, so the median is this twin without its noise.
        errors = [np.median(replay, axis=0) for replay in replays]
        for replay, usual in zip(replays, errors, strict=True):
            replay -= usual
            replay /= steps[:, None, None]
        for step in range(count + 1):
            weighing = Weighing(errors, pieces)
            slopes, (left,) = weighing.weigh(replays), weighing.weigh([e[None] for e in errors])
            information = slopes @ slopes.T
            pull = information @ (vector - USUAL) - slopes @ left
            belief = likeliest(Evidence(information, pull))
            if step == count:
                break
            goal = belief.possible_mean(_DELAY_STEP_MS)
            tries = [
                (vector + share * (goal - vector)).clip(LOWEST, HIGHEST) for share in _STEP_SHARES
            ]
            for each, share in zip(tries, _STEP_SHARES, strict=True):
                each[DELAY] = goal[DELAY] if share >= 1 else vector[DELAY]
            tried = self.errors(tries, pieces)
            costs = np.square(weighing.weigh(tried)).sum(axis=1)
            costs += [belief.surprise(each) for each in tries]
            best = int(costs.argmin())
            vector, errors = tries[best], [replay[best] for replay in tried]
        return vector, belief


def _tilt_by_the_feet(pieces: Sequence[Stretch]) -> tuple[float, float]:
    """The IMU's roll and pitch in degrees, if the lower foot lies level on average."""
    turns = []
    for piece in pieces:
        for angles, gravity in zip(piece.positions[::5], piece.gravity[::5], strict=True):
            joints = np.insert(angles, robot.MOUTH, 0).tolist()
            poses = {foot: kinematics.frame_pose(foot, joints) for foot in links.FEET}
            foot = max(poses, key=lambda foot: np.dot(poses[foot].position, gravity))
            down = kinematics.rotate(poses[foot].quat, _LEVEL[foot])
            turns.append(np.cross(gravity, down))
    roll, pitch, _ = np.degrees(np.median(turns, axis=0)).tolist()
    return roll, pitch


def _down_at_home(foot: str) -> links.Point:
    w, x, y, z = kinematics.frame_pose(foot, robot.HOME_POSE).quat
    return kinematics.rotate((w, -x, -y, -z), robot.UPRIGHT_GRAVITY)


_LEVEL = {foot: _down_at_home(foot) for foot in links.FEET}

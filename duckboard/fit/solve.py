"""Moves the twin's figures until its replay matches the recording, by Gauss-Newton steps."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.fit import probes, unknowns
from duckboard.fit.belief import Belief, Evidence, likeliest
from duckboard.fit.replay import ANGLES, Replayer
from duckboard.fit.stretch import Stretch, sample
from duckboard.fit.unknowns import DELAY, HIGHEST, LOWEST, SCALE, USUAL, place
from duckboard.fit.weighing import Weighing
from duckboard.robot import kinematics, links

# A round costs a replay for each unknown, so the early, rough ones take only so many seconds.
_ROUGH_ROUNDS_S = (3.0, 4.5)
PASSES = len(_ROUGH_ROUNDS_S) + 2
_MOST_STEPS, _WORTH_ANOTHER_STEP = 5, 12.0
_DELAYS_MS, _DELAY_SEARCH_S = range(0, 90, 10), 4.5
# Friction would hold a joint's error for a whole stride, and the feet would land at other times.
_CORRECTION = 0.25
# Noisy slopes overstate what is known, so each step is also tried with this share of the evidence.
_DOUBT = 0.15


class Solution(Struct, frozen=True):
    vector: Floats
    belief: Belief
    by_the_clock: bool
    """The ticks lasted as long as their times say. A simulator in lockstep ignores the clock."""


class Solver:
    def __init__(self, volts: float) -> None:
        self._volts, self._replayer = volts, Replayer()

    def solve(self, pieces: Sequence[Stretch], passed: Callable[[], None]) -> Solution:
        guess, by_the_clock = self._first_guess(sample(pieces, _DELAY_SEARCH_S))
        pieces = pieces if by_the_clock else [piece.evenly_timed() for piece in pieces]
        around = probes.one_at_a_time(guess)
        passed()
        for some in (*(sample(pieces, seconds) for seconds in _ROUGH_ROUNDS_S), pieces):
            guess, belief = self._round(np.vstack([guess, around]), some)
            around = probes.along_valleys(guess, belief.evidence)
            passed()
        return Solution(guess, belief, by_the_clock)

    def _first_guess(self, pieces: Sequence[Stretch]) -> tuple[Floats, bool]:
        guesses = np.tile(USUAL, (len(_DELAYS_MS), 1))
        guesses[:, DELAY] = _DELAYS_MS
        guesses[:, [place("imu_roll_deg"), place("imu_pitch_deg")]] = _tilt_by_the_feet(pieces)
        guesses = guesses.clip(LOWEST, HIGHEST)
        costs = [
            np.abs(self._replay(guesses, timed)[..., ANGLES]).mean(axis=(1, 2))
            for timed in ([piece.evenly_timed() for piece in pieces], pieces)
        ]
        by_the_clock, best = np.unravel_index(np.argmin(costs), np.shape(costs))
        return guesses[best], bool(by_the_clock)

    def _round(self, vectors: Floats, pieces: Sequence[Stretch]) -> tuple[Floats, Belief]:
        """From the first of the vectors. Each step's replays then sharpen the slopes too."""
        replays, best, steps_left = list(self._replay(vectors, pieces)), 0, _MOST_STEPS
        while True:
            weighing = Weighing(replays[best], pieces)
            evidence = _evidence(vectors, weighing.weigh(replays), best)
            belief = likeliest(evidence)
            if not steps_left:
                return vectors[best], belief
            beliefs = belief, belief.bolder(), likeliest(evidence.doubted(_DOUBT))
            tries = np.array([each.possible_mean() for each in beliefs])
            rows = [best, *range(len(vectors), len(vectors) + len(tries))]
            vectors = np.vstack([vectors, tries])
            replays += list(self._replay(tries, pieces))
            costs = np.square(weighing.weigh([replays[row] for row in rows])).sum(axis=1)
            costs += [min(each.surprise(vectors[row]) for each in beliefs) for row in rows]
            best = rows[costs.argmin()]
            settled = costs[0] - costs.min() < _WORTH_ANOTHER_STEP and steps_left < _MOST_STEPS
            steps_left = 0 if settled else steps_left - 1

    def _replay(self, vectors: Floats, pieces: Sequence[Stretch]) -> Floats:
        candidates = [unknowns.candidate(vector, self._volts) for vector in vectors]
        return self._replayer.errors(candidates, pieces, _CORRECTION)


def _evidence(vectors: Floats, weighed: Floats, here: int) -> Evidence:
    """The errors at one vector, with slopes from a regression on all of them."""
    moves = np.column_stack([(vectors - vectors[here]) / SCALE, np.ones(len(vectors))])
    slopes = np.linalg.lstsq(moves, weighed, rcond=None)[0][:-1] / SCALE[:, None]
    information = slopes @ slopes.T
    return Evidence(information, information @ (vectors[here] - USUAL) - slopes @ weighed[here])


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

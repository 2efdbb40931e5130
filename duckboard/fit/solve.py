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
_ROUNDS = ((3.0, 3), (4.5, 3), (math.inf, 2))
PASSES = 1 + len(_ROUNDS)
_DELAYS_MS = range(0, 90, 10)
_DELAY_STEP_MS = 5
# Friction would hold a joint's error for a whole stride, and the feet would land at other times.
_CORRECTION = 0.25
_OF_ONE_JOINT = np.array([unknown.figure in unknowns.OF_EACH_JOINT for unknown in UNKNOWNS])
_SCALE = np.abs(STEPS)
_FAULT_STEPS = 3
_PROBE_SIZE, _PROBE_STEPS = 200, (0.3, 6)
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
        vector, by_the_clock = self._first_guess(pieces)
        pieces = pieces if by_the_clock else [piece.evenly_timed() for piece in pieces]
        passed()
        probes = _one_at_a_time(vector)
        for seconds, steps in _ROUNDS:
            some = sample(pieces, seconds) if seconds < math.inf else pieces
            vector, belief = self._round(vector, probes, some, steps)
            probes = _along_valleys(vector, belief.evidence)
            passed()
        return Solution(vector, belief, by_the_clock)

    def _first_guess(self, pieces: Sequence[Stretch]) -> tuple[Floats, bool]:
        guesses = np.tile(USUAL, (len(_DELAYS_MS), 1))
        guesses[:, DELAY] = _DELAYS_MS
        guesses[:, [place("imu_roll_deg"), place("imu_pitch_deg")]] = _tilt_by_the_feet(pieces)
        some = sample(pieces, 6)
        costs = [
            np.abs(np.array(self._replays(guesses, timed))[..., ANGLES]).mean((1, 2))
            for timed in ([piece.evenly_timed() for piece in some], some)
        ]
        by_the_clock, best = np.unravel_index(np.argmin(costs), np.shape(costs))
        return guesses[best].clip(LOWEST, HIGHEST), bool(by_the_clock)

    def _round(
        self, vector: Floats, probes: Floats, pieces: Sequence[Stretch], steps: int
    ) -> tuple[Floats, Belief]:
        """Every replay of the round goes into one regression, which gives the slopes."""
        vectors = np.vstack([vector, vector + probes])
        replays = self._replays(vectors, pieces)
        best = 0
        for step in range(steps + 1):
            weighing = Weighing(replays[best], pieces)
            weighed = weighing.weigh(replays)
            evidence = _evidence(vectors, weighed, best)
            belief = likeliest(evidence)
            if step == steps:
                break
            # Noisy slopes overstate what is known, so one try leans on the prior.
            doubtful = likeliest(evidence.doubted(_DOUBT))
            tries = np.array([each.possible_mean(_DELAY_STEP_MS) for each in (belief, doubtful)])
            vectors, replays = (
                np.vstack([vectors, tries]),
                [*replays, *self._replays(tries, pieces)],
            )
            rows = [best, *range(len(vectors) - len(tries), len(vectors))]
            costs = np.square(weighing.weigh([replays[row] for row in rows])).sum(axis=1)
            costs += [min(b.surprise(vectors[row]) for b in (belief, doubtful)) for row in rows]
            best = rows[costs.argmin()]
        return vectors[best], belief

    def _replays(self, vectors: Floats, pieces: Sequence[Stretch]) -> list[Floats]:
        candidates = [unknowns.candidate(vector, self._volts) for vector in vectors]
        return list(self._replayer.errors(candidates, pieces, _CORRECTION))


def _evidence(vectors: Floats, weighed: Floats, here: int) -> Evidence:
    moves = np.column_stack([(vectors - vectors[here]) / _SCALE, np.ones(len(vectors))])
    slopes = np.linalg.lstsq(moves, weighed)[0][:-1] / _SCALE[:, None]
    information = slopes @ slopes.T
    return Evidence(information, information @ (vectors[here] - USUAL) - slopes @ weighed[here])


def _one_at_a_time(vector: Floats) -> Floats:
    """As far as a fault would reach, since a little backlash acts unlike a lot."""
    return _within_bounds(vector, np.diag(STEPS * np.where(_OF_ONE_JOINT, _FAULT_STEPS, 1)))


def _along_valleys(vector: Floats, evidence: Evidence) -> Floats:
    """Far along the mixes of unknowns that nearly cancel, whose small effect noise would hide."""
    free = np.arange(len(vector)) != DELAY
    scaled = evidence.information * np.outer(_SCALE, _SCALE)
    strengths, mixes = np.linalg.eigh(scaled[np.ix_(free, free)])
    lengths = np.sqrt(_PROBE_SIZE / np.maximum(strengths, 1e-9)).clip(*_PROBE_STEPS)
    probes = np.diag(STEPS)
    probes[np.ix_(free, free)] = mixes.T * lengths[:, None] * _SCALE[free]
    return _within_bounds(vector, probes)


def _within_bounds(vector: Floats, probes: Floats) -> Floats:
    ways = [(vector + sign * probes).clip(LOWEST, HIGHEST) - vector for sign in (1, -1)]
    forth, back = (np.linalg.norm(way / _SCALE, axis=1, keepdims=True) for way in ways)
    return np.where(forth >= 0.99 * back, *ways)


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

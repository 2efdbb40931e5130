"""Where to replay around a guess, so that the errors' slopes stand out of the contacts' noise."""

import numpy as np

from duckboard.bodies.body import Floats
from duckboard.bodies.twin.figures import JOINTS
from duckboard.fit.belief import Evidence
from duckboard.fit.unknowns import (
    DELAY,
    HIGHEST,
    LOWEST,
    OF_EACH_JOINT,
    SCALE,
    STEPS,
    UNKNOWNS,
    direction,
)
from duckboard.servos.wear import mirror_of

_OF_ONE_JOINT = np.array([unknown.figure in OF_EACH_JOINT for unknown in UNKNOWNS])
_FAULT_STEPS = 3
# A probe should move the weighed errors about as far as they are from zero at a good fit.
_SQUARED_EFFECT, _LEAST_STEPS, _MOST_STEPS = 200, 0.3, 6
_WORN_PLAY_DEG = 5


def one_at_a_time(guess: Floats) -> Floats:
    """A joint's figures go as far as a fault would take them."""
    return _within_bounds(guess, np.diag(STEPS * np.where(_OF_ONE_JOINT, _FAULT_STEPS, 1)))


def along_valleys(guess: Floats, evidence: Evidence) -> Floats:
    """Far along the mixes of unknowns that nearly cancel, and a little along those that tell."""
    free = np.arange(len(guess)) != DELAY  # the twin takes only whole steps of it
    among_free = np.ix_(free, free)
    effects, mixes = np.linalg.eigh((evidence.information * np.outer(SCALE, SCALE))[among_free])
    lengths = np.sqrt(_SQUARED_EFFECT / np.maximum(effects, 1e-9)).clip(_LEAST_STEPS, _MOST_STEPS)
    moves = np.diag(STEPS)
    moves[among_free] = mixes.T * lengths[:, None] * SCALE[free]
    # A little backlash acts unlike a lot, and in some walks a lot does not show at all.
    plays = [direction("backlash_deg", j) * _WORN_PLAY_DEG for j in JOINTS if mirror_of(j)]
    return _within_bounds(guess, np.vstack([moves, plays]))


def _within_bounds(guess: Floats, moves: Floats) -> Floats:
    """A move that a bound would cut short goes the other way."""
    ways = [(guess + sign * moves).clip(LOWEST, HIGHEST) for sign in (1, -1)]
    forth, back = (np.linalg.norm((way - guess) / SCALE, axis=1, keepdims=True) for way in ways)
    return np.where(forth >= 0.99 * back, *ways)

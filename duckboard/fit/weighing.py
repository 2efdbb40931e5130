"""Reduces a replay's errors to the part that follows the gait, and says how much each counts.

When a foot lands within a step of the physics is chance, and tick by tick that noise hides a worn
joint. It does not repeat with the stride, as wear does.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from duckboard.bodies.body import Floats
from duckboard.fit.replay import ANGLES, CHANNELS, GYRO, TILT
from duckboard.fit.stretch import Stretch

_PATTERNS, _ROWS_FOR_A_PATTERN = 20, 6
# No twin is truer than this, however well one recording happens to fit.
_LEAST_ERROR = np.zeros(CHANNELS)
_LEAST_ERROR[ANGLES], _LEAST_ERROR[TILT], _LEAST_ERROR[GYRO] = 0.0006, 0.0006, 0.015
# One thing that the twin gets wrong shows in several channels.
_CHANNELS_ALIKE = 2.0
_DISTURBED, _DISTURBANCE_S, _UNDISTURBED_RAD = 2.5, 0.4, 0.006


class Weighing:
    def __init__(self, errors: Floats, pieces: Sequence[Stretch]) -> None:
        self._rows = usable_rows(errors, pieces)
        self._patterns = _patterns(np.concatenate([_motion(p) for p in pieces])[self._rows])
        squares = np.square(self._patterns @ errors[self._rows]).sum(axis=0)
        for alike in ANGLES, TILT, GYRO:
            squares[alike] = 0.25 * squares[alike] + 0.75 * np.median(squares[alike])
        variances = (squares + _LEAST_ERROR**2) / len(self._patterns) * _CHANNELS_ALIKE
        self._weights = 1 / np.sqrt(variances)

    def weigh(self, replays: Sequence[Floats]) -> Floats:
        """For each candidate, numbers that are independent and of size one at a good fit."""
        return np.array(
            [(self._patterns @ each[self._rows] * self._weights).ravel() for each in replays]
        )


def usable_rows(errors: Floats, pieces: Sequence[Stretch]) -> NDArray[np.bool_]:
    """Not a lost read, nor a push or a lift, which are far worse than the rest for a while."""
    width = max(round(_DISTURBANCE_S * pieces[0].hz), 1)
    margins, window = (width // 2, (width - 1) // 2), np.ones(width) / width
    squares = np.pad(np.square(errors[:, ANGLES]).mean(axis=1), margins, "edge")
    levels = np.sqrt(np.convolve(squares, window, "valid"))
    calm = levels <= _DISTURBED * max(float(np.median(levels)), _UNDISTURBED_RAD)
    usable: NDArray[np.bool_] = calm & np.concatenate([p.fresh[p.settling :] for p in pieces])
    return usable


def _motion(piece: Stretch) -> Floats:
    directions = np.tanh(piece.velocities * 2)  # friction and backlash follow these
    parts = piece.positions, piece.velocities, directions, piece.targets, piece.gravity, piece.gyro
    return np.hstack(parts)[piece.settling :]


def _patterns(motion: Floats) -> Floats:
    """A constant and the motion's principal components, as rows that take a mean."""
    count = min(_PATTERNS, max(len(motion) // _ROWS_FOR_A_PATTERN, 1))
    scaled = (motion - motion.mean(axis=0)) / (motion.std(axis=0) + 0.01)
    components = np.linalg.svd(scaled, full_matrices=False)[0].T[: count - 1]
    root = math.sqrt(len(motion))
    patterns: Floats = np.vstack([np.full(len(motion), 1 / root), components]) / root
    return patterns

"""Where a robot lies outside the ranges that policies are trained on, and ranges that cover it."""

import math
from collections.abc import Iterator, Sequence

from msgspec import Struct

from duckboard.bodies.twin.figures import (
    NOMINAL,
    SOUND,
    TRAINED_DELAYS_MS,
    TRAINED_RANGES,
    TRAINED_TILT_DEG,
)
from duckboard.fit.result import Estimate

SURE_SIGMAS = 3.0
"""Among 60 figures, some are two standard deviations off by chance."""
_COVERED_SIGMAS = 2.0
TILT = "imu_tilt_deg"
_TILTS = ("imu_roll_deg", "imu_pitch_deg")
_SHIFTS = tuple(f"trunk_shift_{axis}_mm" for axis in "xyz")
# Training holds these at one value, which no real robot has exactly.
_FIXED = {
    "strength": SOUND.strength,
    "friction_nm": SOUND.friction_nm,
    "backlash_deg": SOUND.backlash_deg,
    "head_extra_g": NOMINAL.head_extra_g,
    "stiffness": NOMINAL.stiffness,
}
LEAST_DIFFERENCE = {
    "strength": 0.1,
    "friction_nm": 0.01,
    "backlash_deg": 1.0,
    "offset_rad": 0.02,
    **dict.fromkeys(("gear_friction", "stiffness", "rotor_inertia", "floor_friction"), 0.1),
    "delay_ms": 3.0,
    "head_extra_g": 10.0,
    "trunk_extra_g": 10.0,
    **dict.fromkeys(_SHIFTS, 3.0),
    **dict.fromkeys((TILT, *_TILTS), 1.0),
}
"""Less than this is not worth a word, however sure the fit is of it."""
_TRAINED = {
    **TRAINED_RANGES,
    **{name: (value, value) for name, value in _FIXED.items()},
    "delay_ms": (min(TRAINED_DELAYS_MS), max(TRAINED_DELAYS_MS)),
    **dict.fromkeys(_SHIFTS, TRAINED_RANGES["trunk_shift_mm"]),
    TILT: (0.0, TRAINED_TILT_DEG),
}
_SIGNED = ("offset_rad", "trunk_extra_g", "head_extra_g", *_SHIFTS)


class Range(Struct, frozen=True):
    figure: str
    trained: tuple[float, float]
    covering: tuple[float, float]
    """Training's, widened to take in this robot with two standard deviations to spare."""
    outside: tuple[Estimate, ...]


def outside_training(estimates: Sequence[Estimate]) -> tuple[Range, ...]:
    every, found = [*estimates, *_tilt(estimates)], []
    for figure, (low, high) in _TRAINED.items():
        outside = tuple(
            each
            for each in every
            if each.figure == figure
            and max(low - each.value, each.value - high)
            > max(SURE_SIGMAS * each.uncertainty, LEAST_DIFFERENCE.get(figure, 0.0))
        )
        if outside:
            least = min(low, *(e.value - _COVERED_SIGMAS * e.uncertainty for e in outside))
            most = max(high, *(e.value + _COVERED_SIGMAS * e.uncertainty for e in outside))
            covering = least if figure in _SIGNED else max(least, 0.0), most
            found.append(Range(figure, (low, high), covering, outside))
    return tuple(found)


def _tilt(estimates: Sequence[Estimate]) -> Iterator[Estimate]:
    """Training bounds the whole tilt, in any direction."""
    if axes := [each for each in estimates if each.figure in _TILTS]:
        degrees = math.hypot(*(each.value for each in axes))
        yield Estimate(TILT, None, degrees, max(each.uncertainty for each in axes))

"""Fits of robots whose figures are known, many at a time, each beside its truth."""

import math
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from duckboard.fit.fitting import fit_recordings
from duckboard.fit.result import Fit
from duckboard.recording.walks import walked_s
from tests.support import walkers

_FIGURES = {
    "weak": ("strength", "strength"),
    "friction": ("friction_nm", "friction_nm"),
    "offset": ("offset_rad", "offset_rad"),
    "backlash": ("play_deg", "backlash_deg"),
}


class Tried(NamedTuple):
    name: str
    fault: str | None
    joint: str | None
    true_size: float | None
    found_size: float | None
    uncertainty: float | None
    true_delay_ms: float
    fit: Fit

    @property
    def right(self):
        first = [(found.id, found.joint) for found in self.fit.findings[:1]]
        return first == ([(self.fault, self.joint)] if self.fault else [])

    def __str__(self):
        fit = self.fit
        size = f"{self.true_size:.3g} as {self.found_size:.3g}" if self.fault else ""
        said = [f"{each.id} {each.joint or ''}".strip() for each in fit.findings]
        said += [f"({each.id} {each.joint or ''})".replace(" )", ")") for each in fit.doubts]
        return (
            f"{'right' if self.right else 'WRONG'} {self.name} {self.joint or ''} {size}; "
            f"{fit.walked_s:.0f} s; {fit.error_before_mrad} to {fit.error_after_mrad} mrad; delay "
            f"{self.true_delay_ms:.0f} as {fit.figures.delay_ms:.0f}; {', '.join(said)}"
        )


def on_judge(shared, seed, fault=None, size=None):
    unit, joint = walkers.unit_for_judge(seed, fault, size)
    with tempfile.TemporaryDirectory() as folder:
        fit = fit_recordings([walkers.walk_on_judge(shared, Path(folder), unit, seed)])
    figures, true_size, found, uncertainty = (
        fit.figures,
        size or walkers.FAULTS.get(fault),
        None,
        None,
    )
    if joint:
        key, figure = _FIGURES[fault]
        true_size, found = unit[key][joint], getattr(figures.joint(joint), figure)
        own = (each for each in fit.estimates if (each.figure, each.joint) == (figure, joint))
        uncertainty = next((each.uncertainty for each in own), None)
    elif fault:
        tilt = math.hypot(figures.imu_roll_deg, figures.imu_pitch_deg)
        found = figures.delay_ms if fault == "delay" else tilt
    name = f"{seed} {fault or 'sound'}"
    return Tried(name, fault, joint, true_size, found, uncertainty, unit["delay_ms"], fit)


def on_odd_twin(shared, first_seed, oddities):
    """A robot that falls at once gets no finding anyway, so the first that walks on is taken."""
    for seed in range(first_seed, first_seed + 20):
        figures = walkers.sound_figures(seed)
        with tempfile.TemporaryDirectory() as folder:
            body = walkers.OddBody(figures, *oddities, seed=seed)
            recording = walkers.walk(Path(folder), body, shared / "trained/walk.onnx", seed)
        if walked_s(recording) > 15:
            name, fit = f"{seed} {' + '.join(oddities)}", fit_recordings([recording])
            return Tried(name, None, None, None, None, None, figures.delay_ms, fit)
    raise AssertionError(f"none of 20 robots walks on with {oddities}")


def side_by_side(function, cases):
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("forkserver")) as pool:
        return list(pool.map(function, *zip(*cases, strict=True)))

"""Fits and walks that are made by hand, since a real fit takes many seconds."""

import numpy as np
from msgspec import to_builtins

from duckboard.bodies.twin.figures import NOMINAL
from duckboard.fit.repairs import present_origin
from duckboard.fit.result import Doubt, Estimate, Fit
from duckboard.fit.store import store_fit
from duckboard.recording.file import TICK_ARRAYS, Recording
from duckboard.recording.origin import Origin, Parts
from duckboard.servos.findings import ServoFinding

NOON = 1_790_000_000.0
ONE_ROBOT = Origin(body="bus", board="a1", parts=Parts())


def found(id, joint=None):
    message = f"{joint or 'the robot'} has {id}"
    return ServoFinding(
        id=id, severity="failed", joint=joint, message=message, evidence="seen", repair="mend it"
    )


def a_fit(figures=NOMINAL, *findings, good=True, doubts=()):
    estimates = [Estimate("delay_ms", None, figures.delay_ms, 1.0)]
    for joint in "left_knee", "right_knee":
        estimates.append(Estimate("strength", joint, figures.joint(joint).strength, 0.02))
    return Fit(
        figures=figures,
        good=good,
        walked_s=30.0,
        error_before_mrad=31.0,
        error_after_mrad=8.0,
        estimates=tuple(estimates),
        findings=findings,
        doubts=doubts,
    )


SOUND_FIT = a_fit()
WEAK_KNEE = a_fit(NOMINAL.with_joint("right_knee", strength=0.4), found("weak", "right_knee"))
TOO_SHORT = Fit(
    figures=NOMINAL,
    good=False,
    walked_s=1.0,
    doubts=(Doubt("too_short", None, "it walked for 1 s", "half a minute of walking"),),
)


def store(state_dir, fit, body="bus"):
    origin = present_origin(state_dir, body)
    return store_fit(fit, origin, state_dir, origin)


def a_walk(start_s=0, seconds=20, origin=ONE_ROBOT, stepping=True, **header):
    """Two of them have the same ticks at the same times, as two copies of the ring do."""
    numbers = np.arange(start_s * 50, (start_s + seconds) * 50)
    kinds = {"f": np.float32, "U": "U5", "b": bool, "i": np.int32}
    ticks = {
        name: np.zeros((len(numbers), *shape), kinds[kind])
        for name, (kind, shape) in TICK_ARRAYS.items()
    }
    ticks["time_s"] = numbers / 50
    ticks["label"][:], ticks["gain"][:], ticks["gravity"][:, 2] = "walk", 200, -1
    ticks["positions"][:, 3], ticks["quat"][:, 0] = np.sin(numbers / 5) / 4, 1
    ticks["velocities"][:] = stepping
    usual = {"reason": "requested", "hz": 50, "wall_time": NOON + start_s + seconds}
    return Recording({**usual, **to_builtins(origin), **header}, ticks, {})

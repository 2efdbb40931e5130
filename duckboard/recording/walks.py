"""The parts of a recording in which the robot only walked or stood, on its feet."""

import numpy as np
from numpy.typing import NDArray

from duckboard import robot
from duckboard.recording.file import Recording

_LABELS = ("walk", "stand")
_UPRIGHT_GRAVITY_Z = -0.82  # within 35 degrees, which leaves room for a tilted IMU
_LONGEST_TICK_S = 0.12
_SHORTEST_S, _FEWEST_ROWS = 0.55, 10
_STEPPING_RAD_S = 0.25
_STRIDE_S = 0.5
_LEGS = [joint for joint in robot.POLICY_JOINTS if joint not in robot.HEAD_JOINTS]
# No sensor of the robot reads so much, and this also leaves out what is not finite.
_MOST = {"positions": 7, "targets": 7, "velocities": 100, "gyro": 40, "gravity": 1.5, "quat": 1.5}


def on_rollers(recording: Recording) -> bool:
    return recording.header.get("mode") == "roller"


def walks(recording: Recording) -> list[range]:
    """Rows with no fall, skill, rest or gap among them. Pushes and lifts have no label."""
    if on_rollers(recording):
        return []
    ticks, hz = recording.ticks, recording.header["hz"]
    plain = np.isin(ticks["label"], _LABELS) & ~ticks["fallen"] & ~ticks["failed"]
    plain &= (ticks["gravity"][:, 2] < _UPRIGHT_GRAVITY_Z) & (ticks["gain"] > 0)
    for name, most in _MOST.items():
        plain &= (np.abs(ticks[name]) < most).all(axis=1)
    plain[:-1] &= np.diff(ticks["time_s"]) < max(_LONGEST_TICK_S, 2 / hz)
    edges = np.flatnonzero(np.diff(plain, prepend=False, append=False)).tolist()
    runs = map(range, edges[::2], edges[1::2])
    return [run for run in runs if len(run) >= max(_SHORTEST_S * hz, _FEWEST_ROWS)]


def stepping(recording: Recording, walk: range) -> NDArray[np.bool_]:
    """For each row of a walk, whether the legs were moving about then."""
    speeds = np.abs(recording.ticks["velocities"][walk.start : walk.stop, _LEGS]).mean(axis=1)
    width = max(round(_STRIDE_S * recording.header["hz"]), 1)
    moving: NDArray[np.bool_] = (
        np.convolve(speeds, np.ones(width) / width, "same") > _STEPPING_RAD_S
    )
    return moving


def walked_s(recording: Recording) -> float:
    rows = sum(int(stepping(recording, walk).sum()) for walk in walks(recording))
    return float(rows / recording.header["hz"])

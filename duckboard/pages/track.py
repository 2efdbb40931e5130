"""What a page plays back, a row for each tick: from a recording, or from a daemon's live states."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from duckboard import robot
from duckboard.protocol.health import Health
from duckboard.protocol.state import State
from duckboard.recording.file import Recording
from duckboard.robot.kinematics import from_angles

Floats = NDArray[np.float64]


class Track(Struct, frozen=True, kw_only=True):
    """NaN stands for what was not measured."""

    time_s: Floats
    duration_s: Floats
    labels: list[str]
    twist: Floats
    head: Floats
    quat: Floats
    gravity: Floats
    positions: Floats
    targets: Floats
    currents_ma: Floats
    temps_c: Floats
    volts: Floats
    ghost: Floats
    """What the fitted twin's encoders read under the same targets."""


def recorded_track(recording: Recording, ghost: Floats | None = None) -> Track:
    ticks = recording.ticks
    unknown = np.full(ticks["positions"].shape, np.nan)
    # An observation is left over from an earlier tick where no network stepped.
    told = np.where((ticks["digest"] != "")[:, None], ticks["observations"], np.nan).astype(float)
    as_recorded = ("duration_s", "quat", "gravity", "positions", "targets", "currents_ma", "volts")
    return Track(
        time_s=ticks["time_s"] - ticks["time_s"][:1],
        labels=ticks["label"].tolist(),
        twist=told[:, robot.OBSERVATION_BLOCKS["twist command"]],
        head=told[:, robot.OBSERVATION_BLOCKS["head command"]],
        temps_c=ticks.get("temps_c", unknown).astype(float),
        ghost=unknown if ghost is None else ghost,
        **{name: ticks[name].astype(float) for name in as_recorded},
    )


def live_track(states: Sequence[State], health: Health) -> Track:
    """A state has no battery or heat, so each of those is one reading, drawn level."""
    count, joints = len(states), robot.JOINT_COUNT
    gravity = _rows([state.safety.gravity for state in states], 3)
    quats = [
        state.imu.quat if state.imu else _tilted(*down)
        for state, down in zip(states, gravity.tolist(), strict=True)
    ]
    return Track(
        time_s=np.array([state.t - states[0].t for state in states], float),
        duration_s=np.full(count, np.nan),
        labels=[state.policy for state in states],
        twist=_rows([state.move.applied for state in states], 3),
        head=_rows([state.head for state in states], len(robot.HEAD_JOINTS)),
        quat=_rows(quats, 4),
        gravity=gravity,
        positions=_rows([state.joints for state in states], joints),
        targets=_rows([state.targets for state in states], joints),
        currents_ma=_rows([state.currents_ma or () for state in states], joints),
        temps_c=_rows([health.temps_c] * count, joints),
        volts=np.full(count, health.battery.volts if health.battery else np.nan),
        ghost=np.full((count, joints), np.nan),
    )


def _rows(rows: Sequence[Sequence[float]], width: int) -> Floats:
    return np.array([row if len(row) == width else [np.nan] * width for row in rows], float)


def _tilted(x: float, y: float, z: float) -> Sequence[float]:
    """The orientation that feels this gravity, and heads along x."""
    return from_angles(roll=math.atan2(-y, -z), pitch=math.atan2(x, math.hypot(y, z)))

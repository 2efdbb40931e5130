"""Which plots the report shows of a recording or a live sample. They hold no user's text."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup
from msgspec import Struct
from numpy.typing import NDArray

from duckboard import robot
from duckboard.client.watch import tilt_degrees
from duckboard.pages.plot import LARGEST, plot
from duckboard.protocol.health import Health
from duckboard.protocol.state import State
from duckboard.recording.file import Recording

Column = NDArray[np.float64]
_WIDE, _SMALL = (400, 170), (240, 120)


class Track(Struct, frozen=True):
    time_s: Column
    duration_s: Column | None
    gravity: Column
    positions: Column
    targets: Column
    volts: Column
    currents_ma: Column
    temps_c: Column
    """One column for each servo, or one for the hottest."""


class Plot(Struct, frozen=True):
    name: str
    unit: str
    series: tuple[str, ...]
    svg: Markup
    """Empty where nothing was measured."""


def recorded_track(recording: Recording) -> Track:
    names = ("time_s", "duration_s", "gravity", "positions", "targets", "volts", "currents_ma")
    ticks = {"temps_c": np.full((len(recording.ticks["time_s"]), 1), np.nan), **recording.ticks}
    return Track(*(ticks[name].astype(np.float64) for name in (*names, "temps_c")))


def live_track(states: Sequence[State], health: Health) -> Track:
    """A state frame has no battery or heat, so each is one reading, drawn level."""
    volts = health.battery.volts if health.battery else None
    unknown = [math.nan] * robot.JOINT_COUNT
    return Track(
        time_s=np.array([state.t for state in states], float),
        duration_s=None,
        gravity=np.array([state.safety.gravity for state in states], float),
        positions=np.array([state.joints for state in states], float),
        targets=np.array([state.targets for state in states], float),
        volts=np.array([volts] * len(states), float),
        currents_ma=np.array([state.currents_ma or unknown for state in states], float),
        temps_c=np.array([[health.motors and health.motors.max_c]] * len(states), float),
    )


def overview(track: Track) -> list[Plot]:
    timing = {"period": 1000 * np.diff(track.time_s, prepend=np.nan)}
    if track.duration_s is not None:
        timing["work"] = 1000 * track.duration_s
    tilt = np.array(list(map(tilt_degrees, track.gravity.tolist())), float)
    battery = (robot.BATTERY_EMPTY_VOLTS, robot.BATTERY_FULL_VOLTS)
    return [
        _plot("Tick timing", "ms", track, timing, (0, 25), _WIDE),
        _plot("Tilt", "degrees", track, {"from upright": tilt}, (0, 10), _WIDE),
        _plot("Battery", "V", track, {"supply": track.volts}, battery, _WIDE),
        _plot("Current", "mA", track, _highest(np.abs(track.currents_ma)), (0, 500), _WIDE),
        _plot("Temperature", "°C", track, _highest(track.temps_c), (20, 70), _WIDE),
    ]


def _highest(columns: Column) -> dict[str, Column]:
    """The two servos with the highest peak. A body that measures none sends zeros."""
    peaks = np.where(np.abs(columns) < LARGEST, columns, 0).max(axis=0)
    names = robot.JOINT_NAMES if len(peaks) == robot.JOINT_COUNT else ("hottest",)
    ranked = np.argsort(-peaks, kind="stable")[:2]
    return {names[index]: columns[:, index] for index in ranked if peaks[index] > 0}


def joints(track: Track) -> list[Plot]:
    plots = []
    for index, (name, home) in enumerate(zip(robot.JOINT_NAMES, robot.HOME_POSE, strict=True)):
        series = {"position": track.positions[:, index], "target": track.targets[:, index]}
        plots.append(_plot(name, "rad", track, series, (home - 0.2, home + 0.2), _SMALL))
    return plots


def _plot(
    name: str,
    unit: str,
    track: Track,
    series: Mapping[str, Column],
    least_range: tuple[float, float],
    size: tuple[int, int],
) -> Plot:
    svg = plot(track.time_s - track.time_s[0], series.values(), least_range, size)
    return Plot(name, unit, tuple(series), svg)

"""A track as the plots and the numbers that `playback.js` draws."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from msgspec import Struct

from duckboard import robot
from duckboard.pages.outlines import parts
from duckboard.pages.plot import LARGEST
from duckboard.pages.track import Floats, Track
from duckboard.recording.falls import Fall
from duckboard.robot.links import LINKS
from duckboard.robot.odometry import Odometry
from duckboard.text import printable

MOST_ROWS = 3000
# The trunk sways with each step, so its speed is taken over about a stride.
_SPEED_OVER_S = 0.6
_LEGS = [name.removeprefix("left_") for name in robot.JOINT_NAMES if name.startswith("left_")]
_HEAD = [name for name in robot.JOINT_NAMES if not name.endswith(tuple(_LEGS))]
# For each plot, the joint that each of its colours shows.
Layout = Mapping[str, Mapping[str, str]]
_LEG_PLOTS = {name: {side: f"{side}_{name}" for side in ("left", "right")} for name in _LEGS}
_HEAD_PLOTS = {name: {"alone": name} for name in _HEAD}
JOINTS_IN_PAIRS = [joint for sides in _LEG_PLOTS.values() for joint in sides.values()] + _HEAD


class Line(Struct, frozen=True):
    column: str
    style: str
    """Its classes in `playback.css`."""
    key: str = ""
    """Its words in the plot's caption, if it has any."""


class Plot(Struct, frozen=True):
    name: str
    lines: list[Line]
    least: tuple[float, float] = (0, 0)
    """The scale covers this at any rate, so that noise does not look like motion."""
    unit: str = ""
    suspect: bool = False


class Playback(Struct, frozen=True, kw_only=True):
    seconds: float
    falls: Sequence[Fall]
    has_ghost: bool
    commands: list[Plot]
    legs: list[Plot]
    head: list[Plot]
    currents: list[Plot]
    overview: list[Plot]
    data: dict[str, Any]


def playback(
    track: Track, falls: Sequence[Fall] = (), suspects: Collection[str] = ()
) -> Playback | None:
    """None for a track with no ticks. `suspects` are the joints that a finding names."""
    if not len(track.time_s):
        return None
    columns = _Columns(len(track.time_s))
    with np.errstate(all="ignore"):  # a broken sensor's garbage becomes a gap
        columns.add("time", track.time_s, 0.001)
        speeds = _add_trunk(columns, track)
        return Playback(
            seconds=float(track.time_s[-1]),
            falls=falls,
            has_ghost=bool(np.isfinite(track.ghost).any()),
            commands=[*_commands(columns, track, speeds), _tilt(columns, track)],
            legs=_angles(columns, track, _LEG_PLOTS, suspects),
            head=_angles(columns, track, _HEAD_PLOTS, suspects),
            currents=_currents(columns, track, suspects),
            overview=_overview(columns, track),
            data={
                "columns": columns.packed,
                "labels": _runs(track.labels[:: columns.every]),
                "falls": [fall.at_s for fall in falls],
                "start": falls[0].at_s if falls else _straightest_s(track),
                "suspects": [name for name in LINKS if name in suspects],
                "links": [[k.name, k.parent, k.position, k.quat] for k in LINKS.values()],
                "parts": parts(),
            },
        )


class _Columns:
    """Each is its unit and whole-number steps from row to row, which are short as JSON."""

    def __init__(self, rows: int) -> None:
        self.every = math.ceil(rows / MOST_ROWS)
        self.packed: dict[str, tuple[float, list[int | None]]] = {}

    def add(self, name: str, values: Floats, unit: float, peaks: bool = False) -> bool:
        """False where nothing was measured. `peaks` keeps the highest of the rows left out."""
        starts = np.arange(0, len(values), self.every)
        values = np.fmax.reduceat(values, starts) if peaks else values[starts]
        known = np.abs(values) < LARGEST
        if known.any():
            steps = np.full(len(values), None)
            steps[known] = np.diff(np.rint(values[known] / unit), prepend=0).astype(np.int64)
            self.packed[name] = unit, steps.tolist()
        return bool(known.any())

    def lines(self, unit: float, *lines: tuple[Line, Floats]) -> list[Line]:
        return [line for line, values in lines if self.add(line.column, values, unit)]


def _add_trunk(columns: _Columns, track: Track) -> list[Floats]:
    """Returns its speeds ahead, to the left and about the vertical, by odometry."""
    quat = track.quat / np.linalg.norm(track.quat, axis=1, keepdims=True)
    w, x, y, z = quat.T
    yaw = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    known = np.isfinite(yaw)
    yaw[known] = np.unwrap(yaw[known])
    place = Odometry().follow(track.positions, quat)[:, :2] @ (1, 1j)
    walked = np.nancumsum(np.diff(place, prepend=place[0]) * np.exp(-1j * yaw))
    trunk = {"x": place.real, "y": place.imag, "yaw": yaw, "ahead": walked.real}
    for name, values in (trunk | {"qw": w, "qx": x, "qy": y, "qz": z}).items():
        columns.add(name, values, 0.001)
    first, last = (
        np.searchsorted(track.time_s, track.time_s + shift).clip(max=len(yaw) - 1)
        for shift in (-_SPEED_OVER_S / 2, _SPEED_OVER_S / 2)
    )
    over_s = np.where(known, track.time_s[last] - track.time_s[first], np.nan)
    return [(way[last] - way[first]) / over_s for way in (walked.real, walked.imag, yaw)]


def _commands(columns: _Columns, track: Track, speeds: Sequence[Floats]) -> list[Plot]:
    plots = []
    axes = {"ahead": "m/s", "to the left": "m/s", "turning left": "rad/s"}
    for index, (name, unit) in enumerate(axes.items()):
        lines = columns.lines(
            0.002,
            (Line(f"{name} asked", "asked", "asked"), track.twist[:, index]),
            (Line(f"{name} done", "alone", "done"), speeds[index]),
        )
        most = robot.TRAINED_TWIST[index] / 2
        plots.append(Plot(name, lines, (-most, most), unit))
    if (np.abs(track.head) > 0).any():
        styles = ("left", "right", "alone", "asked")
        asked = (
            (Line(f"{name} asked", style, name), values)
            for name, style, values in zip(_HEAD, styles, track.head.T, strict=False)
        )
        plots.append(Plot("head", columns.lines(0.002, *asked), (-0.2, 0.2), "rad"))
    return plots


def _tilt(columns: _Columns, track: Track) -> Plot:
    x, y, z = track.gravity.T
    size = np.linalg.norm(track.gravity, axis=1)
    tilt = np.where(
        (size > 0) & (size < LARGEST), np.degrees(np.arctan2(np.hypot(x, y), -z)), np.nan
    )
    return Plot("tilt", columns.lines(0.1, (Line("tilt", "alone"), tilt)), (0, 10), "degrees")


def _angles(
    columns: _Columns, track: Track, layout: Layout, suspects: Collection[str]
) -> list[Plot]:
    plots = []
    for name, sides in layout.items():
        lines = []
        for side, joint in sides.items():
            index, sign = robot.JOINT_NAMES.index(joint), _mirror_sign(joint)
            lines += columns.lines(
                0.001,
                (Line(f"{joint} target", f"{side} target"), sign * track.targets[:, index]),
                (Line(f"{joint} ghost", f"{side} ghost"), sign * track.ghost[:, index]),
                (Line(joint, side, joint), sign * track.positions[:, index]),
            )
        plots.append(Plot(name, lines, suspect=_any_of(sides.values(), suspects)))
    return plots


def _mirror_sign(joint: str) -> int:
    """Each axis of the right leg is the left's, negated."""
    return -1 if joint.startswith("right_") else 1


def _currents(columns: _Columns, track: Track, suspects: Collection[str]) -> list[Plot]:
    """None from a body that measures no current, and so sends zeros."""
    if not (np.abs(track.currents_ma) > 0).any():
        return []
    plots = []
    for name, sides in (_LEG_PLOTS | _HEAD_PLOTS).items():
        lines = []
        for side, joint in sides.items():
            size = np.abs(track.currents_ma[:, robot.JOINT_NAMES.index(joint)])
            known = size[size < LARGEST]
            key = f"{joint} {np.sqrt(np.square(known).sum() / len(known)):.0f}"
            lines += columns.lines(5, (Line(f"{joint} current", side, key), size))
        plots.append(Plot(name, lines, suspect=_any_of(sides.values(), suspects)))
    return plots


def _any_of(joints: Iterable[str], suspects: Collection[str]) -> bool:
    return any(joint in suspects for joint in joints)


def _overview(columns: _Columns, track: Track) -> list[Plot]:
    timing = {
        Line("period", "alone", "period"): 1000 * np.diff(track.time_s, prepend=np.nan),
        Line("work", "asked", "work"): 1000 * track.duration_s,
    }
    ticks = [line for line, ms in timing.items() if columns.add(line.column, ms, 0.1, peaks=True)]
    hottest = columns.lines(0.5, *_hottest(track.temps_c).items())
    battery = (robot.BATTERY_EMPTY_VOLTS, robot.BATTERY_FULL_VOLTS)
    return [
        Plot("battery", columns.lines(0.01, (Line("volts", "alone"), track.volts)), battery, "V"),
        Plot("hottest servos", hottest, (20, 70), "°C"),
        Plot("tick", ticks, (0, 25), "ms"),
    ]


def _hottest(temps_c: Floats) -> Mapping[Line, Floats]:
    peaks = np.where(np.abs(temps_c) < LARGEST, temps_c, 0).max(axis=0)
    lines = {}
    for index, style in zip(np.argsort(-peaks, kind="stable"), ("alone", "asked"), strict=False):
        joint = robot.JOINT_NAMES[index]
        lines[Line(f"{joint} heat", style, f"{joint} {peaks[index]:.0f}")] = temps_c[:, index]
    return lines


def _runs(labels: Sequence[str]) -> list[tuple[str, int]]:
    return [(printable(label[:64]), len(list(run))) for label, run in groupby(labels)]


def _straightest_s(track: Track) -> float:
    """A moment at which the robot was told to go straight ahead, when its legs are most alike."""
    ahead, left, turn = np.where(np.abs(track.twist) < LARGEST, track.twist, 0).T
    straight = ahead - np.abs(left) - np.abs(turn)
    rows = np.flatnonzero(straight >= straight.max() - 0.01)
    return float(track.time_s[rows[len(rows) // 2]])

"""A stretch of walking, in the form that the twin replays and is compared with."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.recording.file import Recording
from duckboard.recording.walks import stepping, walks

SETTLING_S = 0.3
"""A replay starts from a guess of what no sensor shows, and this much of it is not compared."""
_DRIVEN = list(robot.POLICY_JOINTS)
MOST_S = 36.0
"""Of walking. Past this the latest is used."""
# More than this costs time and teaches little, as long as it is taken from all over the walk.
_MOST_FITTED_S, _FITTED_SHARE = 17.0, 0.75
_PART_S, _LEAST_ROWS, _LEAST_STEPPING, _LEAST_FRESH = 5.0, 8, 0.3, 0.9


class Stretch(Struct, frozen=True):
    """A row is one moment. Its targets and gain are those that were written then."""

    hz: int
    first_row: int
    """In its recording."""
    volts: float | None
    times: Floats
    targets: Floats
    gains: Floats
    positions: Floats
    velocities: Floats
    gravity: Floats
    gyro: Floats
    headings: Floats
    fresh: NDArray[np.bool_]
    """False where a read was lost, and the row repeats the one before."""
    stepping: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.times)

    @property
    def settling(self) -> int:
        return max(round(SETTLING_S * self.hz), 2)

    @property
    def compared_s(self) -> float:
        return (len(self) - self.settling) / self.hz

    def cut(self, start: int, stop: int) -> Self:
        arrays = {
            name: value[start:stop]
            for name in self.__struct_fields__
            if isinstance(value := getattr(self, name), np.ndarray)
        }
        return replace(self, first_row=self.first_row + start, **arrays)

    def evenly_timed(self) -> Self:
        return replace(self, times=np.arange(len(self)) / self.hz)


def stretches(recording: Recording) -> Iterator[Stretch]:
    for walk in walks(recording):
        ticks = {name: rows[walk.start : walk.stop] for name, rows in recording.ticks.items()}
        gravity, headings = _orientations(ticks["quat"].astype(float), ticks["gravity"])
        sensed = np.hstack([ticks["positions"], ticks["gyro"], ticks["gravity"]])
        volts = ticks["volts"][(ticks["volts"] > 4) & (ticks["volts"] < 12)]
        yield Stretch(
            hz=recording.header["hz"],
            first_row=walk.start,
            volts=float(np.median(volts)) if volts.size else None,
            times=ticks["time_s"][:-1],
            targets=ticks["targets"][:-1, _DRIVEN].astype(float),
            gains=ticks["gain"][:-1].astype(float),
            positions=ticks["positions"][:-1, _DRIVEN].astype(float),
            # Velocities and the IMU reach the loop a tick late.
            velocities=ticks["velocities"][1:, _DRIVEN].astype(float),
            gyro=ticks["gyro"][1:].astype(float),
            gravity=gravity,
            headings=headings,
            fresh=np.abs(np.diff(sensed[:-1], axis=0, prepend=np.inf)).sum(axis=1) > 0,
            stepping=stepping(recording, walk)[:-1],
        )


def _orientations(quats: Floats, gravity: Floats) -> tuple[Floats, Floats]:
    """Gravity and the heading by the quaternion, which has no noise added and no median taken.

    A simulator's is as late as its gravity. The bus's is a tick fresher.
    """
    w, x, y, z = quats.T
    down = np.stack([2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1], axis=1)
    headings = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    rows = min(
        slice(1, None), slice(-1), key=lambda rows: np.square(down[rows] - gravity[1:]).sum()
    )
    return down[rows], headings[rows]


def split(whole: Sequence[Stretch]) -> tuple[list[Stretch], list[Stretch]]:
    """Pieces to fit to, and after each a piece to judge the fit on."""
    parts = []
    for stretch in whole:
        lead, count = stretch.settling, max(round(stretch.compared_s / _PART_S), 1)
        edges = np.linspace(lead, len(stretch), count + 1).round().astype(int).tolist()
        parts += [stretch.cut(start - lead, stop) for start, stop in itertools.pairwise(edges)]
    parts = list(filter(_is_telling, parts))
    while sum(part.compared_s for part in parts) > MOST_S:
        del parts[0]
    seconds = sum(part.compared_s for part in parts)
    share = min(_FITTED_SHARE, _MOST_FITTED_S / max(seconds, 1))
    fitted = [p.cut(0, p.settling + round((len(p) - p.settling) * share)) for p in parts]
    return fitted, [p.cut(len(f) - p.settling, len(p)) for p, f in zip(parts, fitted, strict=True)]


def _is_telling(part: Stretch) -> bool:
    rows = slice(part.settling, None)
    return bool(
        len(part) > part.settling + _LEAST_ROWS
        and part.stepping[rows].mean() > _LEAST_STEPPING
        and part.fresh[rows].mean() > _LEAST_FRESH
    )


def sample(pieces: Sequence[Stretch], seconds: float) -> list[Stretch]:
    """About so much of them, from up to three places, where the legs move most."""
    liveliest = sorted(pieces, key=lambda piece: -piece.stepping.sum())[:3]
    rows = round(seconds / len(liveliest) * liveliest[0].hz)
    return [piece.cut(0, piece.settling + rows) for piece in liveliest]

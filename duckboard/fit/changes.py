"""What has changed in a robot between its early walk and its latest."""

import math

from msgspec import Struct

from duckboard.fit.ranges import LEAST_DIFFERENCE, SURE_SIGMAS
from duckboard.fit.result import Fit
from duckboard.servos.findings import ServoFinding


class Change(Struct, frozen=True):
    figure: str
    joint: str | None
    early: float
    latest: float
    uncertainty: float
    """Of the difference."""


class Comparison(Struct, frozen=True):
    early_at: str
    changes: tuple[Change, ...] | None
    """The clearest first. None where either fit is too poor to compare."""
    early_findings: tuple[ServoFinding, ...]
    """What was already wrong then."""


def compare(early: Fit, early_at: str, latest: Fit) -> Comparison:
    """The floor and the battery are not the robot's, and so are not compared."""
    if not (early.conclusive and latest.conclusive):
        return Comparison(early_at, None, early.findings)
    before, changes = {(each.figure, each.joint): each for each in early.estimates}, []
    compared = LEAST_DIFFERENCE.keys() - {"floor_friction"}
    for now in latest.estimates:
        if (then := before.get((now.figure, now.joint))) and now.figure in compared:
            uncertainty = math.hypot(then.uncertainty, now.uncertainty)
            least = max(SURE_SIGMAS * uncertainty, LEAST_DIFFERENCE[now.figure])
            if (clarity := abs(now.value - then.value) / least) > 1:
                change = Change(now.figure, now.joint, then.value, now.value, uncertainty)
                changes.append((clarity, change))
    changes.sort(key=lambda each: -each[0])
    return Comparison(early_at, tuple(change for _, change in changes), early.findings)

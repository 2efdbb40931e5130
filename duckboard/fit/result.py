"""What a fit found. Imports no MuJoCo."""

import math
from typing import Literal

from msgspec import Struct

from duckboard.bodies.twin.figures import Figures
from duckboard.servos.findings import ServoFinding


class Estimate(Struct, frozen=True):
    figure: str
    """A field of `Figures`, or of `JointFigures` where there is a joint.

    The trunk's shift is three: `trunk_shift_x_mm`, `trunk_shift_y_mm` and `trunk_shift_z_mm`.
    """
    joint: str | None
    value: float
    uncertainty: float
    """One standard deviation, in the figure's unit."""


class Doubt(Struct, frozen=True):
    """Something that these recordings cannot tell."""

    id: Literal["too_short", "hardly_moved", "look_alike", "poor_fit"]
    joint: str | None
    message: str
    record: str
    """What to record, so that a fit can tell."""


class Fit(Struct, frozen=True, kw_only=True):
    figures: Figures
    """The usual twin's, where there was too little walking to fit any."""
    good: bool
    """The twin with these figures moves as the robot did, so a trial on it means something."""
    walked_s: float
    error_before_mrad: float | None = None
    """The joints' RMS distance from the usual twin's, on ticks that were not fitted to."""
    error_after_mrad: float | None = None
    """The same from the fitted twin's."""
    estimates: tuple[Estimate, ...] = ()
    findings: tuple[ServoFinding, ...] = ()
    """The likeliest first."""
    doubts: tuple[Doubt, ...] = ()

    @property
    def fitted(self) -> bool:
        """False where `figures` are only the usual twin's."""
        return bool(self.estimates)

    @property
    def conclusive(self) -> bool:
        """A few strides are easily matched, and must neither clear a finding nor judge a policy."""
        return self.good and all(each.id != "too_short" for each in self.doubts)

    @property
    def tells_something(self) -> bool:
        return self.conclusive or bool(self.findings)


def to_uncertainty(value: float, uncertainty: float) -> str:
    """Rounded at the first digit of its uncertainty."""
    decimals = -math.floor(math.log10(uncertainty)) if 0 < uncertainty < math.inf else 2
    return f"{value:z.{min(max(decimals, 0), 4)}f}"

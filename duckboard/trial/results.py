"""What a trial finds. These cross from the throwaway child, so they need no MuJoCo or numpy."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from duckboard.errors import Fault, Notice
from duckboard.quantities import Twist

FELL = "trial.fell"
BLEW_UP = "trial.blew_up"


class Judgement(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Pose:
    """One picture of a run. Twists are vx, vy and vyaw, in the heading's frame."""

    seconds: float
    position: tuple[float, ...]  # the trunk in the world, m
    quat: tuple[float, ...]  # w, x, y, z
    joints: tuple[float, ...]  # all 15, rad
    asked: Twist
    reached: Twist  # since the picture before


@dataclass(frozen=True)
class Run:
    """One scenario on one body, from standing at the origin."""

    scenario: str
    body: str
    seconds: float
    mishap: Notice | None
    """What ended it early: a fall, a guard, or a step that failed."""
    asked: Twist
    reached: Twist | None
    """The mean once it had settled; None after a mishap."""
    effort: float
    """The servos' root mean square torque, N m."""
    roughness: float
    """The targets' root mean square change in a tick, rad."""
    tilt: float
    """The trunk's root mean square tilt, rad."""
    track: tuple[Pose, ...] = ()

    @property
    def axis(self) -> int | None:
        """Which part of the twist was asked for; None where it was to stand."""
        return next((axis for axis, speed in enumerate(self.asked) if speed), None)

    @property
    def share(self) -> float | None:
        """The speed reached, as a share of the speed asked for."""
        axis = self.axis
        return None if axis is None or not self.reached else self.reached[axis] / self.asked[axis]


@dataclass(frozen=True)
class Cause:
    """A likely mistake in the export."""

    code: str
    message: str
    fix: str


@dataclass(frozen=True)
class Scorecard:
    path: Path
    digest: str | None
    slot: str
    verdict: Judgement
    reasons: tuple[Notice, ...] = ()
    """Why it failed, or could not be judged."""
    warnings: tuple[Notice, ...] = ()
    calm: tuple[Run, ...] = ()
    """On the nominal body, with no push. The verdict rests on these alone."""
    varied: tuple[Run, ...] = ()
    """The same scenarios on other bodies."""
    largest_push: float | None = None
    """In m/s, survived from every side. None where no push was tried."""
    causes: tuple[Cause, ...] = ()
    error: Fault | None = None
    """Why the file could not be tried to the end."""

    @classmethod
    def refused(cls, path: Path, slot: str, fault: Fault, digest: str | None = None) -> "Scorecard":
        reasons = (Notice(fault.code, fault.message),)
        return cls(path, digest, slot, Judgement.FAILED, reasons, error=fault)

    @property
    def tracking(self) -> float | None:
        """1 where each speed reached is the speed asked for, and 0 where it never moves."""
        return _mean([1 - abs(1 - run.share) for run in self.calm if run.share is not None])

    @property
    def falls(self) -> int:
        return sum(run.mishap is not None for run in self.calm)

    @property
    def varied_falls(self) -> int:
        return sum(run.mishap is not None for run in self.varied)

    @property
    def effort(self) -> float | None:
        return _mean([run.effort for run in self.calm if not run.mishap])

    @property
    def roughness(self) -> float | None:
        return _mean([run.roughness for run in self.calm if not run.mishap])


def _mean(values: list[float]) -> float | None:
    return sum(values) / len(values) if values else None

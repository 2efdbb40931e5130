"""What a trial finds. These cross from the throwaway child, so they need no MuJoCo or numpy."""

from enum import StrEnum
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from duckboard.errors import Fault, Notice
from duckboard.quantities import Twist
from duckboard.slots.tuning import SlotTuning

FELL = "trial.fell"
BLEW_UP = "trial.blew_up"
DRIFTS = "trial.drifts"


class Judgement(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"


class Picture(Struct, frozen=True):
    """One moment of a run. Twists are vx, vy and vyaw, in the heading's frame."""

    seconds: float
    position: tuple[float, ...]  # the trunk in the world, m
    quat: tuple[float, ...]  # w, x, y, z
    joints: tuple[float, ...]  # all 15, rad
    asked: Twist
    reached: Twist  # since the picture before


class Run(Struct, frozen=True):
    """One scenario, once, on one body."""

    scenario: str
    body: str
    seconds: float
    mishap: Notice | None
    """What ended it early: a fall, a guard, or a step that failed."""
    asked: Twist
    reached: Twist | None
    """The mean once it had settled; None after a mishap."""
    effort: float = 0.0
    """The servos' root mean square torque, N m."""
    roughness: float = 0.0
    """The targets' root mean square change in a tick, rad."""
    tilt: float = 0.0
    """The trunk's root mean square tilt, rad."""
    track: tuple[Picture, ...] = ()

    def without_pictures(self) -> "Run":
        return replace(self, track=())

    @property
    def axis(self) -> int | None:
        """Which part of the twist was asked for; None where it was to stand."""
        return next((axis for axis, speed in enumerate(self.asked) if speed), None)

    @property
    def share(self) -> float | None:
        """The speed reached, as a share of the speed asked for."""
        axis = self.axis
        return None if axis is None or not self.reached else self.reached[axis] / self.asked[axis]


class Limits(Struct, frozen=True):
    """How far a policy could be taken on one body. None is a limit that was not looked for."""

    start_forward: float | None = None
    start_back: float | None = None
    start_turn: float | None = None
    """The lowest speeds that set it going from rest. One past training's most, if none does."""
    largest_push: float | None = None
    """In m/s, survived from every side."""
    largest_delay: float | None = None
    """In ms."""


class Outing(Struct, frozen=True):
    """One pass through the calm scenarios, on one body."""

    runs: tuple[Run, ...]
    limits: Limits = Limits()

    @property
    def falls(self) -> int:
        return sum(run.mishap is not None for run in self.runs)


class Cause(Struct, frozen=True):
    """A likely mistake in the export."""

    code: str
    message: str
    fix: str


class Scorecard(Struct, frozen=True):
    path: Path
    digest: str | None
    slot: str
    verdict: Judgement
    reasons: tuple[Notice, ...] = ()
    """Why it failed, or could not be judged."""
    warnings: tuple[Notice, ...] = ()
    usual: tuple[Outing, ...] = ()
    """On the usual body, each with other noise. The verdict rests on these alone."""
    varied: tuple[Outing, ...] = ()
    """One on each of the other bodies."""
    gets_up: tuple[str, ...] | None = None
    """From which of "back" and "front". None where that was not tried."""
    tuning: SlotTuning | None = None
    """What it ran with, whether from a flag or from the config."""
    causes: tuple[Cause, ...] = ()
    error: Fault | None = None
    """Why the file could not be tried to the end."""

    @classmethod
    def refused(cls, path: Path, slot: str, fault: Fault, digest: str | None = None) -> "Scorecard":
        reasons = (Notice(fault.code, fault.message),)
        return cls(path, digest, slot, Judgement.FAILED, reasons, error=fault)

    @property
    def calm(self) -> tuple[Run, ...]:
        """Every run on the usual body."""
        return tuple(run for outing in self.usual for run in outing.runs)

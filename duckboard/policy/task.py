"""Long work on unknown files, such as a trial, that the gate runs in a throwaway process."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Progress:
    """A sign of life. A task that stops giving them has hung."""

    fraction: float = 0.0
    policy: Path | None = None
    """The policy that now runs, and is to blame for a hang. None while the task sets up."""


Report = Callable[[Progress], None]


class Task(Protocol[T]):
    """It is pickled, and so is its result. It imports what is heavy only when it runs."""

    def run(self, report: Report) -> T: ...

"""Long work on unknown files, such as a trial, that the gate runs in a throwaway process."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar

from msgspec import Struct

T = TypeVar("T", covariant=True)


class Progress(Struct, frozen=True):
    """A sign of life. A task that stops giving them has hung."""

    fraction: float = 0.0
    policy: Path | None = None
    """The policy that now runs, and is to blame for a hang. None while the task sets up."""


Report = Callable[[Progress], None]


class Task(Protocol[T]):
    """It is pickled, and so is its result. It imports what is heavy only when it runs."""

    def run(self, report: Report) -> T: ...

"""A versioned JSON file of the robot's own state. A damaged one is named, and kept aside."""

import glob
import itertools
import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from duckboard.errors import Fault
from duckboard.files import MIB, MissingFile, OversizedFile, read_regular, write_atomically
from duckboard.schema import Mismatch

T = TypeVar("T")


class DamagedState(Fault):
    code = "state.damaged"


class NewerState(Fault):
    code = "state.newer"


class Recovered(Struct, Generic[T], frozen=True):
    value: T | None = None
    fault: Fault | None = None
    #: False while a file that could not be used is still in place: a write would destroy it.
    writable: bool = True


class StateFile(Struct, Generic[T], frozen=True):
    """`parse` turns the JSON object into a value, or raises `Mismatch`."""

    path: Path
    parse: Callable[[dict[str, Any]], T]
    version: int = 1
    version_key: str = "schema_version"
    limit: int = MIB
    #: The version of a file that gives none. Without this, such a file is damaged.
    unversioned: int | None = None

    def read(self) -> T | None:
        """The value, or None where there is no file. It changes nothing, and raises a `Fault`."""
        try:
            content = read_regular(self.path, self.limit)
        except MissingFile:
            return None
        except OversizedFile as error:
            raise self._damaged(error.expected, error.found) from None
        try:
            document = json.loads(content, parse_float=_finite, parse_constant=_finite)
        except (ValueError, RecursionError) as error:
            raise self._damaged("JSON", str(error) if content else "an empty file") from None
        if not isinstance(document, dict):
            raise self._damaged("a JSON object", "another kind of value")
        self._check_version(document.get(self.version_key, self.unversioned))
        try:
            return self.parse(document)
        except Mismatch as error:
            raise self._damaged(f"{error.expected} for {error.key}", error.found) from None

    def recover(self) -> Recovered[T]:
        """Read as the file's owner does: never raise, and move a damaged file out of the way."""
        try:
            return Recovered(self.read())
        except DamagedState as damage:
            try:
                aside = self._keep_aside()
            except OSError:
                return Recovered(fault=damage, writable=False)
            fault = DamagedState(
                f"{damage.message}; it is kept as {aside.name}",
                expected=damage.expected,
                found=damage.found,
                fix=f"mend {aside} and move it back, or delete it",
                path=self.path,
            )
            return Recovered(fault=fault)
        except Fault as fault:
            return Recovered(fault=fault, writable=False)

    def write(self, document: object) -> None:
        """`document` is a Struct or a dict."""
        table = {self.version_key: self.version, **msgspec.to_builtins(document)}
        text = json.dumps(table, indent=1, allow_nan=False)
        write_atomically(self.path, f"{text}\n".encode())

    def kept_aside(self) -> list[Path]:
        """The damaged files that `recover` has moved, for `doctor` to name."""
        return sorted(self.path.parent.glob(f"{glob.escape(self.path.name)}.damaged-*"))

    def _keep_aside(self) -> Path:
        names = (Path(f"{self.path}.damaged-{number}") for number in itertools.count(1))
        return self.path.rename(next(name for name in names if not os.path.lexists(name)))

    def _check_version(self, found: object) -> None:
        if type(found) is not int or found < 0:
            raise self._damaged(f"a whole number for {self.version_key}", json.dumps(found)[:60])
        if found > self.version:
            raise NewerState(
                f"has version {found}, and this release reads up to {self.version}",
                expected=f"version {self.version}",
                found=f"version {found}",
                fix="install the newer release again, or move the file away",
                path=self.path,
            )

    def _damaged(self, expected: str, found: str) -> DamagedState:
        return DamagedState(
            f"is damaged: expected {expected}, found {found}",
            expected=expected,
            found=found,
            fix="mend the file, or move it away",
            path=self.path,
        )


def _finite(word: str) -> float:
    """1e999 reads as infinity, which could not be written back."""
    if not math.isfinite(number := float(word)):
        raise ValueError(word[:60])
    return number

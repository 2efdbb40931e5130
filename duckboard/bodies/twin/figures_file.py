"""A robot's figures as a small JSON file, which a person may edit."""

import difflib
from collections import Counter
from pathlib import Path
from typing import Any

from duckboard import schema
from duckboard.bodies.twin.figures import JOINTS, Figures
from duckboard.errors import Fault
from duckboard.state_file import StateFile

_VERSION_KEY = "schema_version"


class NoFigures(Fault):
    code = "figures.missing"


def figures_file(path: Path) -> StateFile[Figures]:
    return StateFile(path, _parse, unversioned=1)


def read_figures(path: Path) -> Figures:
    if (figures := figures_file(path).read()) is None:
        raise NoFigures(
            "there is no such file",
            expected='a robot\'s figures, such as {"schema_version": 1, "delay_ms": 30}',
            found="no file",
            fix="check the path, or leave out --robot",
            path=path,
        )
    return figures


def _parse(document: dict[str, Any]) -> Figures:
    """A misspelt key is refused: passed over, it would leave a worn robot sound."""
    document = _in_lower_case({k: v for k, v in document.items() if k != _VERSION_KEY})
    joints = document.get("joints")
    for name in joints if isinstance(joints, dict) else ():
        if name not in JOINTS:
            raise _unknown("joints", name, list(JOINTS))
    for key, known in schema.unknown_keys(Figures, document):
        table, _, name = key.rpartition(".")
        raise _unknown(table or "the robot", name, known)
    return schema.parse(Figures, document)


def _in_lower_case(table: dict[str, Any], depth: int = 3) -> dict[str, Any]:
    keys = [key.lower() for key in table]
    for twice, _ in (Counter(keys) - Counter(set(keys))).items():
        raise schema.Mismatch(f"{twice:.60}", "one entry", "two")
    return {
        key.lower(): _in_lower_case(value, depth - 1)
        if depth and isinstance(value, dict)
        else value
        for key, value in table.items()
    }


def _unknown(table: str, name: str, known: list[str]) -> schema.Mismatch:
    expected = difflib.get_close_matches(name, known, 1) or known
    return schema.Mismatch(f"a key of {table}", " or ".join(expected), f"{name!r:.60}")

"""What every target needs."""

import functools
import json
import tempfile
from pathlib import Path

from duckboard.errors import Fault
from duckboard.text import printable

JSON_WORDS = (
    *("null", "true", "false", "NaN", "Infinity", "1e999", "-0.0", "1e-320", "9" * 30, "[]", "{}"),
    *("[0,0,0]", '""', r"\u0000", r"\ud800", r"\udc80", r"\u001b", r"\n", "\ufeff", "\r\n"),
    *("[" * 60, '{"a":' * 12),
)


def require_clear(fault: Fault) -> None:
    """All four parts are there, and a terminal and a socket can both take them."""
    for part in (fault.message, fault.expected, fault.found, fault.fix):
        assert isinstance(part, str), fault.to_json()
        assert part, fault.to_json()
        printable(part).encode()
    json.dumps(fault.to_json(), allow_nan=False)


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="fuzz")


def scratch_folder(name: str) -> Path:
    folder = Path(_scratch().name).resolve() / name
    folder.mkdir(exist_ok=True)
    return folder


def empty_folder(name: str) -> Path:
    """For a target whose input may be moved aside."""
    folder = scratch_folder(name)
    for path in folder.iterdir():
        path.unlink()
    return folder

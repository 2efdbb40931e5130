"""Keeps `doctor` and `report` alive in a release whose own files are damaged.

The kernel ends a process with SIGBUS when it maps a library that was cut short, so such a library
must become an ImportError before it is opened. This module imports nothing that has one.
"""

import contextlib
import functools
import hashlib
import json
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from duckboard.errors import Fault, InstallationFault
from duckboard.interpreter import bundle_root, python_command

_ELF64 = struct.Struct("<5s27xQ14xHH")  # magic and class; the segments' offset, size and count
_SEGMENT = struct.Struct("<8xQ16xQ")  # where in the file it starts, and its length there
_IMPORT = "import importlib, sys; importlib.import_module(sys.argv[1])"


class DamagedRelease(InstallationFault):
    code = "installation.damaged"


@contextlib.contextmanager
def surviving_damage() -> Iterator[None]:
    """Inside, an error that a damaged file of this release explains is a `DamagedRelease`."""
    _guard_imports()
    try:
        yield
    except Fault:
        raise
    except Exception as error:
        if not (damaged := _first_damaged_file()):
            raise
        raise DamagedRelease(
            "is cut short or changed, and the checks cannot run without it",
            expected="the file that the release came with",
            found=f"{type(error).__name__}: {error}",
            fix="install the same archive again with its install.sh; if that keeps being needed, "
            "replace the card",
            path=damaged,
        ) from None


def is_cut_short(library: Path) -> bool:
    """Whether an ELF file ends before a segment that the loader would map."""
    try:
        with library.open("rb") as file:
            magic, offset, size, count = _ELF64.unpack(file.read(_ELF64.size))
            if magic != b"\x7fELF\x02":
                return False
            file.seek(offset)
            segments = [_SEGMENT.unpack_from(file.read(size)) for _ in range(count)]
        return any(start + length > library.stat().st_size for start, length in segments)
    except (OSError, ValueError, struct.error):
        return False  # the loader refuses such a file by itself


@functools.cache
def _guard_imports() -> None:
    root = bundle_root()
    libraries = [root / name for name in _listed_files() if ".so" in name] if root else []
    cut = next(filter(is_cut_short, libraries), None)

    def before(event: str, arguments: tuple[str, ...]) -> None:
        # Only the import of an extension module comes with a file's name.
        if event == "import" and (file := arguments[1]):
            if is_cut_short(Path(file)):
                raise ImportError(f"{file} is cut short")
            if cut and _import_is_fatal(arguments[0]):
                raise ImportError(f"{cut} is cut short")

    sys.addaudithook(before)


@functools.cache
def _import_is_fatal(module: str) -> bool:
    """Only the loader knows which libraries a module needs, so a child tries it first."""
    command = [*python_command(), "-c", _IMPORT, module]
    return subprocess.run(command, input=b"", capture_output=True).returncode < 0


def _listed_files() -> dict[str, str]:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        if root := bundle_root():
            return dict(json.loads((root / "bundle.json").read_bytes())["files"])
    return {}


def _first_damaged_file() -> Path | None:
    if not (root := bundle_root()):
        return None
    if not (files := _listed_files()):
        return root / "bundle.json"
    for name, digest in files.items():
        try:
            if hashlib.sha256((root / name).read_bytes()).hexdigest() != digest:
                return root / name
        except OSError:
            return root / name
    return None

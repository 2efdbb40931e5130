"""Lets `doctor` and `report` name the file in a release whose own files are damaged."""

import contextlib
import hashlib
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from duckboard.errors import Fault, InstallationFault
from duckboard.interpreter import bundle_root, python_command


class DamagedRelease(InstallationFault):
    code = "installation.damaged"


@contextlib.contextmanager
def surviving_damage(*libraries: str) -> Iterator[None]:
    """Inside, an error that a damaged file of this release explains is a `DamagedRelease`.

    The kernel ends a process with SIGBUS when it maps a library that was cut short. So a child
    imports each of `libraries` first, and one that kills it is an ImportError here.
    """
    for name in libraries if bundle_root() else ():
        child = [*python_command(), "-c", f"import {name}"]
        if subprocess.run(child, input=b"", capture_output=True).returncode < 0:
            sys.modules[name] = None  # type: ignore[assignment]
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

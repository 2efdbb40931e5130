"""Obtains the programs that the tools and the tests run."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from duckboard.cli.output import echo
from duckboard.programs import ProgramMissing, find_program
from duckboard.programs import run as run

_APT_GET = ("apt-get", "--quiet", "--yes", "-o", "DPkg::Lock::Timeout=600")


def progress(step: str) -> None:
    echo(f"... {step}", err=True)


def require(program: str, package: str | None = None) -> Path:
    """Find `program`. As root on Debian, install its `package` first if it is missing."""
    package = package or program
    if os.geteuid() == 0 and (apt_get := shutil.which("apt-get")):
        # A program that another test worker is installing may be half there.
        with open(apt_get, "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not find_program(program):
                _install(package)
    if not (found := find_program(program)):
        raise ProgramMissing(
            f"{program} is not installed",
            expected=f"{program} on PATH",
            found="no such program",
            fix=f"install it; on Debian or Ubuntu: sudo apt-get install {package}",
        )
    return found


def _install(package: str) -> None:
    progress(f"installing {package}")
    # An unreachable third-party source fails the update; the install says if that matters.
    subprocess.run([*_APT_GET, "update"], capture_output=True)
    quiet = {"DEBIAN_FRONTEND": "noninteractive"}
    run(*_APT_GET, "install", "--no-install-recommends", package, env=quiet)

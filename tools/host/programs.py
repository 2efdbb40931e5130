"""Other programs: obtaining them, and running them so that a failure shows what they said."""

import fcntl
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from duckboard.cli.output import echo
from duckboard.errors import InstallationFault

_APT_GET = ("apt-get", "--quiet", "--yes", "-o", "DPkg::Lock::Timeout=600")


class ProgramFailed(InstallationFault):
    code = "tools.program_failed"


class ProgramMissing(InstallationFault):
    code = "tools.program_missing"


def progress(step: str) -> None:
    echo(f"... {step}", err=True)


def run(
    *command: str | Path,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: str = "",
) -> str:
    """Run to the end and return stdout. `env` is added to ours."""
    done = subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise ProgramFailed(
            f"{Path(command[0]).name} ended with status {done.returncode}",
            expected=f"that this succeeds: {shlex.join(map(str, command))}",
            found=" | ".join((done.stderr or done.stdout).strip().splitlines()[-15:]),
            fix="mend what it reports, and run this command again",
        )
    return done.stdout


def require(program: str, package: str | None = None) -> Path:
    """Find `program`. As root on Debian, install its `package` first if it is missing."""
    package = package or program
    search_path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
    if os.geteuid() == 0 and (apt_get := shutil.which("apt-get")):
        # A program that another test worker is installing may be half there.
        with open(apt_get, "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not shutil.which(program, path=search_path):
                _install(package)
    if not (found := shutil.which(program, path=search_path)):
        raise ProgramMissing(
            f"{program} is not installed",
            expected=f"{program} on PATH",
            found="no such program",
            fix=f"install it; on Debian or Ubuntu: sudo apt-get install {package}",
        )
    return Path(found)


def _install(package: str) -> None:
    progress(f"installing {package}")
    # An unreachable third-party source fails the update; the install says if that matters.
    subprocess.run([*_APT_GET, "update"], capture_output=True)
    quiet = {"DEBIAN_FRONTEND": "noninteractive"}
    run(*_APT_GET, "install", "--no-install-recommends", package, env=quiet)

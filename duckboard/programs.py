"""Other programs: finding them, and running them so that a failure shows what they said."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from duckboard.errors import InstallationFault


class ProgramFailed(InstallationFault):
    code = "program.failed"


class ProgramMissing(InstallationFault):
    code = "program.missing"


def find_program(name: str) -> Path | None:
    """Debian leaves the folders of its disk programs off a user's PATH."""
    folders = [os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"]
    found = shutil.which(name, path=os.pathsep.join(folders))
    return Path(found).absolute() if found else None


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

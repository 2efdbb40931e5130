"""The running systemd."""

import contextlib
import subprocess
from pathlib import Path

from duckboard.release.errors import SystemdRefused

_TIMEOUT_S = 200.0


class Systemd:
    @staticmethod
    def is_running() -> bool:
        return Path("/run/systemd/system").is_dir()

    def state(self, unit: str) -> str:
        return self.call("show", "--property=ActiveState", "--value", unit)

    def is_active(self, unit: str) -> bool:
        return self.state(unit) not in ("inactive", "failed")

    def call(self, *words: str, timeout_s: float = _TIMEOUT_S) -> str:
        command = ["systemctl", *words]
        try:
            done = subprocess.run(
                command, input="", capture_output=True, text=True, timeout=timeout_s
            )
        except subprocess.TimeoutExpired:
            said = f"not done after {timeout_s:g} s"
        else:
            if done.returncode == 0:
                return done.stdout.strip()
            said = done.stderr.strip().partition("\n")[0]
        raise SystemdRefused(
            f"`{' '.join(command)}` failed: {said}",
            expected="that systemd does this",
            found=said,
            fix="see `journalctl -u duckboard -u robotd`",
        )

    def run_apart(self, description: str, *command: str | Path) -> None:
        """Start `command` outside our login session, where this system has systemd-run."""
        options = ["--quiet", "--collect", "--no-block", f"--description={description}"]
        with contextlib.suppress(FileNotFoundError):
            subprocess.run(["systemd-run", *options, *command], input=b"", capture_output=True)

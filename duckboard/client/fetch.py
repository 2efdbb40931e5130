"""Runs duckboard on a robot through ssh, and brings its recording or report back."""

import contextlib
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

from duckboard import paths
from duckboard.client import ssh
from duckboard.client.errors import CallFailed, DaemonUnreachable, HostUnreachable
from duckboard.client.robot import Robot
from duckboard.errors import InstallationFault, RobotFault
from duckboard.protocol.jsonrpc import Json

_NOT_FOUND = 127
_LAST_EXIT_CODE = 3  # of duckboard's own
_INSTALLED = f'PATH=$PATH:{paths.CURRENT_RELEASE}/bin; exec duckboard "$@"'
# A NUL goes before the JSON and before the archive, since a login script may print first.
_REPORT = (
    "d=$(mktemp -d) || exit; trap 'rm -rf \"$d\"' EXIT; trap 'exit 1' HUP PIPE TERM; "
    'printf "\\000"; "$@" --json --out "$d/report.tar.gz" && '
    'printf "\\000" && cat "$d/report.tar.gz"'
)


class FetchFailed(RobotFault):
    code = "host.fetch_failed"


class NotInstalledThere(InstallationFault):
    code = "host.not_installed"


def fetch_file(tunnel: ssh.Tunnel, path: Path) -> bytes:
    done = tunnel.run(["sh", "-c", 'echo "$0"; cat -- "$1"', "duckboard-file", path])
    if done.returncode:
        raise _failure(tunnel.host, done.stderr)
    return done.stdout.partition(b"duckboard-file\n")[2]  # a login script may print first


def fetch_report(host: str, socket: Path, options: Sequence[object]) -> tuple[Json, bytes]:
    """Run `duckboard report` on the robot. Returns its JSON document, and the archive."""
    done = run_duckboard(host, socket, ["report", *options], ["sh", "-c", _REPORT, "sh"])
    document, _, archive = done.stdout.partition(b"\0")[2].partition(b"\0")
    if done.returncode or not archive:
        raise _failure(host, done.stderr or document)
    return json.loads(document), archive


def run_duckboard(
    host: str, socket: Path, command: Sequence[object], wrapper: Sequence[str] = ()
) -> subprocess.CompletedProcess[bytes]:
    """For a command that must see the robot's own files. The agent says where its program is."""
    with contextlib.ExitStack() as held:
        robot, status = None, None
        try:
            robot = held.enter_context(Robot(socket, host=host))
            status = robot.status()
        except HostUnreachable:
            raise
        except (DaemonUnreachable, CallFailed):
            pass  # a report is wanted most from a robot whose daemon is down
        program = (status and status.program) or ["sh", "-c", _INSTALLED, "sh"]
        words = [*wrapper, *program, *command, f"--socket={socket}"]
        done = robot.tunnel.run(words) if robot and robot.tunnel else ssh.run(host, words)
    if done.returncode == _NOT_FOUND:
        raise NotInstalledThere(
            f"duckboard is not installed on {host}, where this command has to run",
            expected=f"duckboard on the PATH, or in {paths.CURRENT_RELEASE}",
            found="neither",
            fix=f"`duckboard release install BUNDLE --host {host}` leaves robotd running; "
            "or see `duckboard status`",
        )
    if done.returncode > _LAST_EXIT_CODE:
        raise _failure(host, done.stderr)
    return done


def _failure(host: str, said: bytes) -> FetchFailed:
    found = " ".join(said.decode(errors="replace").split())[-400:]
    return FetchFailed(
        f"the command failed on {host}: {found}",
        expected="that this login may run it, and read its file",
        found=found,
        fix=f"log in with `ssh {host}`, and run the command there",
    )

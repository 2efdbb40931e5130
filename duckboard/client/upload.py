"""Gets a policy, with its side files and manifest, to where the robot's daemon can read it."""

import base64
import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from duckboard import paths
from duckboard.client.errors import DaemonUnreachable, Refused, UnknownMethod
from duckboard.client.robot import Robot
from duckboard.client.ssh import Tunnel
from duckboard.errors import Fault, RobotFault
from duckboard.files import read_regular
from duckboard.model.errors import MissingPolicy
from duckboard.model.side_files import MAX_MODEL_BYTES
from duckboard.protocol.answers import Saved
from duckboard.protocol.uploads import PIECE_BYTES
from duckboard.slots.store import digest_and_files, stored_copy

Files = dict[str, bytes]
"""By name, relative to the model's folder."""

# In the login's home. Its arguments are the store, the copy's name, then each file's name, size and
# SHA-256. The files follow each other on standard input. The copy appears whole, or not at all.
# Its name is synced too: the config that will hold it may be on another file system.
_RECEIVE = (
    'set -e; mkdir -p "$1"; cd "$1"; to=$PWD/$2; shift 2; draft=$(mktemp -d "$PWD/.XXXXXX"); '
    "trap 'rm -rf \"$draft\"' EXIT; trap 'exit 1' HUP PIPE TERM; "
    'cat > "$draft/all"; at=1; while [ $# -gt 0 ]; do file=$draft/copy/$1; mkdir -p "${file%/*}"; '
    'tail -c "+$at" "$draft/all" | head -c "$2" > "$file"; at=$((at + $2)); '
    '[ "$(sha256sum < "$file")" = "$3  -" ] || { echo "$1 arrived damaged" >&2; exit 1; }; '
    'shift 3; done; echo; if [ -d "$to" ]; then echo "old $to"; '
    'else sync; mv "$draft/copy" "$to"; sync; echo "new $to"; fi'
)
_HOME_STORE = ".local/share/duckboard/store"


class NotOnTheRobot(RobotFault):
    code = "upload.not_on_the_robot"


class UploadFailed(RobotFault):
    code = "upload.failed"


@contextlib.contextmanager
def delivered(
    robot: Robot, path: Path, state_dir: Path | None = None, *, in_place: bool = False
) -> Iterator[Path]:
    """The policy's path on the robot. If the block raises a refusal, a new copy is removed."""
    path = Path(os.path.abspath(path))
    with contextlib.ExitStack() as copy:
        there = path if in_place else copy.enter_context(_copy(robot, path, state_dir))
        try:
            yield there
        except Fault as fault:
            if _is_only_here(robot, there, fault):
                raise NotOnTheRobot(
                    "is on this machine, where the robot's daemon cannot see it",
                    expected="a file on the robot",
                    found="a daemon on another machine, or in a container",
                    fix="load it with --host ROBOT and without --in-place, which sends the file",
                    path=path,
                ) from None
            fault.message = fault.message.replace(str(there), str(path))
            raise


def _copy(
    robot: Robot, path: Path, state_dir: Path | None
) -> contextlib.AbstractContextManager[Path]:
    with contextlib.suppress(UnknownMethod):  # robotd takes no uploads
        if not state_dir:
            robot.ask("duckboard.endUpload")
            return _uploaded(robot, path)
    if robot.tunnel:
        return _copied_through_ssh(
            robot.tunnel, path, state_dir / "store" if state_dir else _HOME_STORE
        )
    status = robot.status()
    state_dir = state_dir or (Path(status.state_dir) if status else paths.STATE_DIR)
    return stored_copy(path, state_dir.absolute())


def _read(path: Path) -> tuple[str, Files]:
    digest, names = digest_and_files(path)
    return digest, {name: read_regular(path.parent / name, MAX_MODEL_BYTES) for name in names}


@contextlib.contextmanager
def _uploaded(robot: Robot, path: Path) -> Iterator[Path]:
    digest, files = _read(path)
    for name, content in files.items():
        for start in range(0, len(content) or 1, PIECE_BYTES):
            piece = base64.b64encode(content[start : start + PIECE_BYTES]).decode()
            robot.ask("duckboard.upload", name=name, data=piece)
    stored = robot.call(Saved, "duckboard.store", name=path.name, digest=digest)
    try:
        yield Path(stored.path)
    except DaemonUnreachable:
        raise  # the agent tidies up when it finds the connection gone
    except Fault:
        robot.ask("duckboard.endUpload")
        raise
    robot.ask("duckboard.endUpload", keep=True)


@contextlib.contextmanager
def _copied_through_ssh(tunnel: Tunnel, path: Path, store: Path | str) -> Iterator[Path]:
    _, files = _read(path)
    listing: list[object] = []
    for name, content in files.items():
        listing += [name, len(content), hashlib.sha256(content).hexdigest()]
    copy = hashlib.sha256(repr(listing).encode()).hexdigest()[:32]
    words = ["sh", "-c", _RECEIVE, "sh", store, copy, *listing]
    done = tunnel.run(words, b"".join(files.values()))
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-300:]
        raise UploadFailed(
            f"the policy cannot be copied to {tunnel.host}: {said}",
            expected=f"room and permission to write in {store}",
            found=said,
            fix="free some space there, or give a --state-dir that this login may write to",
        )
    age, _, folder = os.fsdecode(done.stdout.splitlines()[-1]).partition(" ")
    try:
        yield Path(folder, path.name)
    except Refused:
        if age == "new":
            tunnel.run(["rm", "-r", "--", folder])
        raise


def _is_only_here(robot: Robot, there: Path, fault: Fault) -> bool:
    if not (isinstance(fault, Refused) and there.is_file()):
        return False
    if fault.reason_code:
        return fault.reason_code == MissingPolicy.code
    # robotd gives no code. If ssh is at the socket's other end, it has looked on another machine.
    with contextlib.suppress(OSError):
        return Path(f"/proc/{robot.daemon_pid()}/comm").read_text() == "ssh\n"
    return False

"""Claims the socket, by the same lock as robotd, so that two daemons never share a body."""

import contextlib
import fcntl
import logging
import os
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path

from duckboard.agent.rpc.identity import published_identity
from duckboard.errors import RobotFault

log = logging.getLogger(__name__)
DEFAULT_GROUP = "robot"


class SocketTaken(RobotFault):
    code = "agent.socket_taken"


class SocketUnusable(RobotFault):
    code = "agent.socket_unusable"


@contextlib.contextmanager
def claim_socket(path: Path, group: str) -> Iterator[socket.socket]:
    with contextlib.ExitStack() as held:
        try:
            # Never deleted: a second daemon could otherwise lock a file that has lost its name.
            lock = held.enter_context(open(f"{path}.lock", "a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove_leftover(path)
            listener = held.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(path))
            held.callback(path.unlink, missing_ok=True)
            # Before `listen`, so that nobody connects under wider permissions.
            os.chmod(path, 0o660)
            _give_to_group(path, group)
            listener.listen()
        except BlockingIOError:
            raise _taken(path) from None
        except OSError as error:
            raise SocketUnusable(
                f"the socket cannot be made: {error.strerror or error}",
                expected="a short path in a folder that this user may write to",
                found=str(error),
                fix="run as root, or give another --socket",
                path=path,
            ) from None
        held.enter_context(published_identity(path))
        yield listener


def _remove_leftover(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if path.is_symlink() or not path.is_socket():
        raise SocketUnusable(
            "exists and is not a socket, so it is left alone",
            expected="a socket, or nothing",
            found="another kind of file",
            fix="move it away, or give another --socket",
            path=path,
        )
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
    raise _taken(path)


def _give_to_group(path: Path, group: str) -> None:
    try:
        shutil.chown(path, group=int(group) if group.isdecimal() else group)
    except (LookupError, PermissionError) as error:
        level = logging.INFO if group == DEFAULT_GROUP else logging.WARNING
        log.log(level, "the socket keeps this user's group, not %s: %s", group, error)


def _taken(path: Path) -> SocketTaken:
    return SocketTaken(
        "another daemon is already running on this socket",
        expected="one daemon for one robot",
        found="an agent or robotd that holds it",
        fix="stop that one first (`duckboard status` says which), or give another --socket",
        path=path,
    )

"""`identity.json`, by which robotctl and the stock updater know which daemon holds the socket."""

import contextlib
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from duckboard import __version__
from duckboard.files import write_atomically
from duckboard.interpreter import bundle_revision

log = logging.getLogger(__name__)


def identity_path(socket: Path) -> Path:
    """/run/robotd/identity.json for /run/robotd.sock, and likewise beside any other socket."""
    return socket.with_name(socket.stem if socket.suffix else f"{socket.name}.d") / "identity.json"


@contextlib.contextmanager
def published_identity(socket: Path) -> Iterator[None]:
    """Enter it with the socket's lock held. A robot walks without the file, so it never raises."""
    path = identity_path(socket)
    # No `exe`: the stock tools would take our release's folder for one of robotd's.
    identity = {"service": "robotd", "version": __version__, "pid": os.getpid()}
    if revision := bundle_revision():
        identity["revision"] = revision
    had_folder = path.parent.exists()
    try:
        write_atomically(path, json.dumps(identity).encode() + b"\n")
    except OSError as error:
        log.info("the stock tools will not know this daemon's version: %s", error)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            path.unlink()
            if not had_folder:
                path.parent.rmdir()

"""The robot that is being worked on, and the lock that lets one command at a time do so."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from duckboard import paths
from duckboard.release import history
from duckboard.release.contents import Kind
from duckboard.release.errors import Busy, NotInstalled
from duckboard.release.shelf import Shelf
from duckboard.release.systemd import Systemd
from duckboard.release.units import AGENT, Units


@dataclass(frozen=True)
class Patience:
    safe_s: float = 60
    start_s: float = 120
    watch_s: float = 30
    poll_s: float = 1
    lock_s: float = 2


@dataclass(frozen=True)
class Site:
    root: paths.Root
    systemd: Systemd | None = None
    socket: Path = paths.SOCKET
    patience: Patience = field(default_factory=Patience)
    say: Callable[[str], None] = lambda _: None

    @property
    def units(self) -> Units:
        return Units(self.root)

    def shelf(self, kind: Kind) -> Shelf:
        return Shelf.of(kind, self.root)

    def current_release(self) -> Path:
        shelf = self.shelf(Kind.RELEASE)
        if shelf.current is None:
            raise NotInstalled(
                "duckboard is not installed here",
                expected="a link to the running release",
                found="no such link",
                fix="unpack a bundle, and run `sh install.sh` in it",
                path=shelf.links / "current",
            )
        return shelf.folders / shelf.current

    def runs_our_agent(self) -> bool:
        if self.systemd is None:
            return False
        return self.units.is_enabled(AGENT) or self.systemd.is_active(AGENT)

    def note(self, kind: Kind, name: str, event: history.Event, reason: str) -> None:
        """Record what has already happened, which a full disk must not turn into a failure."""
        try:
            history.record(self.root, kind, name, event, reason)
        except OSError as error:
            self.say(f"warning: the history could not be written: {error.strerror}")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The lock is on the folder itself, so it leaves no file, and it dies with its holder."""
        folder = self.root.locate(paths.STATE_DIR)
        if not os.access(folder, os.W_OK):
            raise PermissionError(0, "cannot be written to", str(folder))
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            deadline = time.monotonic() + self.patience.lock_s
            while not _try_lock(descriptor):
                if time.monotonic() >= deadline:
                    raise Busy(
                        "another install or rollback is running",
                        expected="one at a time",
                        found="the lock is held",
                        fix="wait for it to end; `duckboard release list` shows its outcome",
                        path=folder,
                    )
                time.sleep(self.patience.poll_s)
            yield
        finally:
            os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

"""The robot that is being worked on, and the lock that lets one command at a time do so."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct, field

from duckboard import paths
from duckboard.release import history
from duckboard.release.contents import Kind
from duckboard.release.errors import Busy, NotInstalled
from duckboard.release.systemd import Systemd
from duckboard.release.units import AGENT, Units
from duckboard.release.version_store import VersionStore


class Timeouts(Struct, frozen=True):
    safe_s: float = 60
    start_s: float = 120
    watch_s: float = 30
    poll_s: float = 1
    lock_s: float = 2


class Machine(Struct, frozen=True):
    root: paths.Root
    systemd: Systemd | None = None
    socket: Path = paths.SOCKET
    timeouts: Timeouts = field(default_factory=Timeouts)
    say: Callable[[str], None] = lambda _: None
    consent: Callable[[str], bool] = lambda _: False
    """Puts a question to the person."""

    @property
    def units(self) -> Units:
        return Units(self.root)

    def store(self, kind: Kind) -> VersionStore:
        return VersionStore.of(kind, self.root)

    def current_release(self) -> Path:
        store = self.store(Kind.RELEASE)
        if store.current is None:
            raise NotInstalled(
                "duckboard is not installed here",
                expected="a link to the running release",
                found="no such link",
                fix="name the robot with --host, or a card with --root; on the robot itself, "
                "unpack a bundle, and run `sh install.sh` in it",
                path=store.links / "current",
            )
        return store.folders / store.current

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
            deadline = time.monotonic() + self.timeouts.lock_s
            while not _try_lock(descriptor):
                if time.monotonic() >= deadline:
                    raise Busy(
                        "another install, rollback or servo test is running",
                        expected="one at a time",
                        found="the lock is held",
                        fix="wait for it to end; `duckboard release list` shows its outcome",
                        path=folder,
                    )
                time.sleep(self.timeouts.poll_s)
            yield
        finally:
            os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    import fcntl  # Windows has none, and imports this module for --host

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

"""Who has a serial port open. The kernel's exclusive mode does not bind root, so look."""

import contextlib
import os
import stat
from pathlib import Path

from msgspec import Struct

_PTY_MASTER = (5, 2)
_PTY_MAJORS = range(136, 144)


class Holder(Struct, frozen=True):
    pid: int
    name: str

    def __str__(self) -> str:
        return f"{self.name} (pid {self.pid})"


def is_pseudo_terminal(port: str | Path) -> bool:
    try:
        return os.major(os.stat(port).st_rdev) in _PTY_MAJORS
    except (OSError, ValueError):
        return False


def port_holders(port: str | Path) -> tuple[Holder, ...]:
    """The other processes with `port` open, under any name. Only root sees those of other users."""
    try:
        device = os.stat(port)
    except (OSError, ValueError):
        return ()
    if not stat.S_ISCHR(device.st_mode):
        return ()
    holders = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it has ended, or is not ours to see
            if int(process.name) != os.getpid() and _holds(process, device):
                name = (process / "comm").read_text(errors="replace").strip()
                holders.append(Holder(int(process.name), name))
    return tuple(holders)


def _holds(process: Path, device: os.stat_result) -> bool:
    devices = _open_devices(process)
    if os.major(device.st_rdev) not in _PTY_MAJORS:
        return any(held.st_rdev == device.st_rdev for held in devices.values())
    if not any(os.path.samestat(held, device) for held in devices.values()):
        return False
    # Whoever has a pseudo-terminal's master is the far end of the wire, not a rival for it.
    index = f"tty-index:\t{os.minor(device.st_rdev)}\n"
    master = os.makedev(*_PTY_MASTER)
    masters = (number for number, held in devices.items() if held.st_rdev == master)
    return not any(index in (process / "fdinfo" / number).read_text() for number in masters)


def _open_devices(process: Path) -> dict[str, os.stat_result]:
    devices = {}
    for link in (process / "fd").iterdir():
        with contextlib.suppress(OSError):
            # Not every open file: a stat on a dead network mount would hang.
            if os.readlink(link).startswith("/dev/") and stat.S_ISCHR(
                (held := link.stat()).st_mode
            ):
                devices[link.name] = held
    return devices

"""systemd's files and links. Only files are touched here, so a mounted card works as a robot."""

import os
from pathlib import Path

from msgspec import Struct

from duckboard.files import sync_folder, write_atomically
from duckboard.paths import Root

AGENT = "duckboard.service"
SETTLE = "duckboard-settle.service"
ROBOTD = "robotd.service"

_LASTING, _THIS_BOOT = Path("/etc/systemd"), Path("/run/systemd")
_VENDORS = (Path("/usr/local/lib/systemd"), Path("/usr/lib/systemd"), Path("/lib/systemd"))
_WANTS = "system/multi-user.target.wants"
# `systemctl mask` cannot mask a unit whose file is in /etc/systemd/system, as robotd's is, and the
# stock updater writes that file anew. This folder outranks it, so robotd's own files stay as is.
_MASKS = "system.control"


def is_writable(path: Path) -> bool:
    return os.access(next(each for each in (path, *path.parents) if each.exists()), os.W_OK)


def make_link(link: Path, target: Path) -> bool:
    if link.is_symlink() and link.readlink() == target:
        return False
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)
    sync_folder(link.parent)
    return True


class Units(Struct, frozen=True):
    """Methods that change something return whether they had to."""

    root: Root

    @property
    def lasting(self) -> bool:
        """False on a read-only root, where everything goes under /run."""
        return is_writable(self.root.locate(_LASTING / "system"))

    @property
    def has_robotd(self) -> bool:
        return self.is_installed(ROBOTD)

    @property
    def robotd_is_masked(self) -> bool:
        return bool(self._present(_MASKS, ROBOTD))

    def is_installed(self, unit: str) -> bool:
        bases = (_LASTING, _THIS_BOOT, *_VENDORS)
        return any(os.path.lexists(self._at(base / "system", unit)) for base in bases)

    def is_enabled(self, unit: str) -> bool:
        return bool(self._present(_WANTS, unit))

    def is_enabled_for_good(self, unit: str) -> bool:
        return os.path.lexists(self._at(_LASTING / _WANTS, unit))

    def write(self, unit: str, release: Path) -> bool:
        """A copy, never a link: systemd reads units before it mounts /var/lib/robot."""
        text = (release / "deploy" / unit).read_bytes()
        target = self._at(self._base / "system", unit)
        if target.is_file() and target.read_bytes() == text:
            return False
        write_atomically(target, text)
        return True

    def enable(self, unit: str) -> bool:
        return make_link(self._at(self._base / _WANTS, unit), self._base / "system" / unit)

    def disable(self, unit: str) -> bool:
        return self._remove(_WANTS, unit)

    def delete(self, unit: str) -> bool:
        return self.disable(unit) | self._remove("system", unit)

    def mask_robotd(self) -> bool:
        return make_link(self._at(self._base / _MASKS, ROBOTD), Path(os.devnull))

    def unmask_robotd(self) -> bool:
        return self._remove(_MASKS, ROBOTD)

    @property
    def _base(self) -> Path:
        return _LASTING if self.lasting else _THIS_BOOT

    def _at(self, folder: Path, unit: str) -> Path:
        return self.root.locate(folder) / unit

    def _present(self, folder: str, unit: str) -> list[Path]:
        places = (self._at(base / folder, unit) for base in (_LASTING, _THIS_BOOT))
        return [place for place in places if os.path.lexists(place)]

    def _remove(self, folder: str, unit: str) -> bool:
        places = self._present(folder, unit)
        for place in places:
            place.unlink()
            sync_folder(place.parent)
        return bool(places)

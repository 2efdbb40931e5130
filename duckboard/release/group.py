"""The group `robot`, whose members may use the socket and put policies in the store."""

import contextlib
import os
from pathlib import Path

from duckboard import paths
from duckboard.files import write_atomically

GROUP = "robot"
STORE = paths.STATE_DIR / "store"
_SYSTEM_IDS = range(999, 99, -1)


def ensure_group(root: paths.Root) -> int | None:
    """Its id, or None where it cannot be added. No `groupadd`: the root may be a foreign card."""
    groups, shadow = root.locate(Path("/etc/group")), root.locate(Path("/etc/gshadow"))
    if not groups.is_file():
        return None
    rows = [line.split(":") for line in groups.read_text(errors="replace").splitlines()]
    ids = {row[0]: int(row[2]) for row in rows if len(row) > 2 and row[2].isdecimal()}
    if GROUP in ids:
        return ids[GROUP]
    if not os.access(groups.parent, os.W_OK):
        return None
    number = next(number for number in _SYSTEM_IDS if number not in ids.values())
    if shadow.is_file():
        _add_line(shadow, f"{GROUP}:!::")
    _add_line(groups, f"{GROUP}:x:{number}:")
    return number


def ensure_store(root: paths.Root, group_id: int | None) -> None:
    store = root.locate(STORE)
    store.mkdir(exist_ok=True)
    if group_id is not None:
        # With --root anyone may install, but a user or a rootless container cannot give it away.
        with contextlib.suppress(OSError):
            os.chown(store, -1, group_id)
    store.chmod(0o2775)


def _add_line(path: Path, line: str) -> None:
    others = [old for old in path.read_bytes().splitlines() if old.split(b":")[0] != GROUP.encode()]
    write_atomically(path, b"\n".join([*others, line.encode(), b""]))

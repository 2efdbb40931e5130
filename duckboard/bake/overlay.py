"""An operator's own files, with the owners and modes that a checkout or a zip file loses."""

import re
import shutil
import stat
from pathlib import Path

from duckboard.bake.errors import BadOverlay
from duckboard.bake.stage import Stage
from duckboard.bake.volume import TOP, Node

# sshd, sudo, NetworkManager and netplan ignore or distrust these if others may read them.
_SECRET = re.compile(
    r".*/\.ssh(/.*)?|/etc/ssh/ssh_host_\w+_key|/etc/(sudoers\.d|netplan)/.+"
    r"|/etc/NetworkManager/system-connections/.+"
)
_HOMES = Path("/home")
_PASSWD = Path("/etc/passwd")


def replacement(overlay: Path | None, path: Path) -> bytes | None:
    file = overlay and overlay / path.relative_to(TOP)
    return file.read_bytes() if file and file.is_file() else None


def add_overlay(stage: Stage, overlay: Path) -> list[str]:
    """Returns warnings."""
    accounts = (replacement(overlay, _PASSWD) or b"").decode(errors="replace")
    homes = {
        stage.fetch(Path(row[5])): Node(0, int(row[2]), int(row[3]))
        for line in (accounts or stage.read_text(_PASSWD) or "").splitlines()
        if len(row := line.split(":")) > 5 and row[2].isdecimal() and row[3].isdecimal()
        if Path(row[5]).parent == _HOMES
    }
    _add_folder(stage, overlay, TOP, homes)
    return [
        f"the image has no user whose home is /home/{home.name}, so those files belong to root"
        for home in sorted(overlay.glob("home/*"))
        if stage.fetch(_HOMES / home.name) not in homes
    ]


def _add_folder(stage: Stage, folder: Path, onto: Path, homes: dict[Path, Node]) -> None:
    for source in sorted(folder.iterdir()):
        if source.name == ".git":
            continue
        mode = source.lstat().st_mode
        is_folder = stat.S_ISDIR(mode)
        # A folder merges into what the card has, even through a link such as /lib.
        path = (stage.fetch if is_folder else stage.entry)(onto / source.name)
        copy, old = stage.copy_of(path), stage.card.node(path)
        if not (is_folder or stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            raise _refusal(source, "a file, a folder or a link", "a device, pipe or socket")
        if old and old.is_folder != is_folder:
            kinds = ("a folder", "a file") if old.is_folder else ("a file", "a folder")
            raise _refusal(source, f"{kinds[0]}, as {path} is in the image", kinds[1])
        if not (old and is_folder):
            owner = next((homes[each] for each in (path, *path.parents) if each in homes), Node(0))
            stage.choose(path, _node(path, mode, old if old and old.is_file else None, owner))
        if is_folder:
            copy.mkdir(parents=True, exist_ok=True)
            _add_folder(stage, source, path, homes)
        else:
            copy.unlink(missing_ok=True)
            shutil.copyfile(source, copy, follow_symlinks=False)


def _node(path: Path, mode: int, replaced: Node | None, owner: Node) -> Node:
    if stat.S_ISLNK(mode):
        return Node(mode, owner.uid, owner.gid)
    bits = mode & 0o755 | (0o700 if stat.S_ISDIR(mode) else 0o600)
    if _SECRET.fullmatch(str(path)):
        bits &= 0o700
    if replaced:  # a new /etc/shadow must be no more readable than the old one
        bits, owner = bits & (replaced.mode | 0o111), replaced
    return Node(stat.S_IFMT(mode) | bits, owner.uid, owner.gid)


def _refusal(source: Path, expected: str, found: str) -> BadOverlay:
    return BadOverlay(
        f"is {found}, expected {expected}",
        expected=expected,
        found=found,
        fix="lay the overlay out like the robot's root, as in OVERLAY/home/USER/.ssh",
        path=source,
    )

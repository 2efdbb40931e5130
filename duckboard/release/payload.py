"""A bundle or a policy set on its way in, from an archive or from a folder."""

import contextlib
import gzip
import os
import shutil
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from msgspec import Struct

from duckboard.files import MIB
from duckboard.release.contents import (
    MAX_INDEX_BYTES,
    Contents,
    Kind,
    parse_contents,
    read_contents,
    stays_inside,
)
from duckboard.release.errors import BadArchive, NoRoom

MAX_BYTES = 1024 * MIB
MAX_MEMBERS = 50_000
# The config, the history and a fall's recording must still fit afterwards.
SPARE_BYTES = 4 * MIB
_BLOCK_BYTES = 4096

_Members = dict[PurePosixPath, tarfile.TarInfo]


class Payload(Struct, frozen=True):
    source: Path
    contents: Contents
    size: int
    write: Callable[[Path], None]

    def unpack(self, folder: Path) -> None:
        """Write it to the new `folder`, and check each file against its digest."""
        folder.mkdir()
        self.write(folder)
        if damage := self.contents.damage(folder):
            raise bad_archive(self.source, damage)


def require_room(folder: Path, size: int) -> None:
    free, needed = shutil.disk_usage(folder).free, size + SPARE_BYTES
    if free < needed:
        raise NoRoom(
            "not enough free space",
            expected=f"{needed / MIB:.1f} MiB free",
            found=f"{free / MIB:.1f} MiB",
            fix="delete old recordings or downloads on this partition, and try again",
            path=folder,
        )


def bad_archive(source: Path, problem: str) -> BadArchive:
    return BadArchive(
        f"is not a whole bundle or policy set: {problem}",
        expected="one folder of at most 1 GiB, from `make bundle` or `duckboard release pack`",
        found=problem,
        fix="copy it again, or build and sign it again",
        path=source,
    )


def from_folder(kind: Kind, folder: Path) -> Payload:
    if folder.is_file():
        raise BadArchive(
            "is a file, and this command takes an unpacked folder",
            expected="a folder",
            found="a file",
            fix="unpack it first; or, for a signed archive, use `duckboard release install`",
            path=folder,
        )
    contents = read_contents(kind, folder)
    paths = sorted(folder.rglob("*"))

    def write(destination: Path) -> None:
        for path in paths:
            target = destination / path.relative_to(folder)
            if path.is_symlink():
                target.symlink_to(path.readlink())
            elif path.is_dir():
                target.mkdir()
            else:
                shutil.copyfile(path, target)
                _stamp(target, path.stat().st_mode, path.stat().st_mtime)

    return Payload(folder, contents, sum(_on_disk(path.lstat().st_size) for path in paths), write)


def from_archive(file: IO[bytes], source: Path) -> Payload:
    """Every name and size is judged here, before anything is written."""
    with _reading(source):
        archive = tarfile.open(fileobj=file, mode="r:gz")  # noqa: SIM115  (the caller owns `file`)
        members, contents = _survey(archive, source)

    def write(destination: Path) -> None:
        with _reading(source):
            _extract(archive, members, destination)
        for name, member in members.items():
            landing = Path(os.path.realpath(destination / name)) if member.issym() else destination
            if not landing.is_relative_to(destination):
                raise bad_archive(source, f"the link {name} leaves its folder")

    return Payload(source, contents, sum(_on_disk(m.size) for m in members.values()), write)


@contextlib.contextmanager
def _reading(source: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise bad_archive(source, f"it is cut short, or is no .tar.gz ({error})") from None


def _survey(archive: tarfile.TarFile, source: Path) -> tuple[_Members, Contents]:
    members: _Members = {}
    folders: set[str] = set()
    files: set[str] = set()
    contents, size = None, 0
    for count, member in enumerate(archive, 1):
        size += member.size
        if size > MAX_BYTES or count > MAX_MEMBERS:
            raise bad_archive(source, f"it unpacks to over 1 GiB or {MAX_MEMBERS:,} files")
        if not stays_inside(member.name):
            raise bad_archive(source, f"the path {member.name} leaves its folder")
        if not (member.isfile() or member.isdir() or member.issym() or member.islnk()):
            raise bad_archive(source, f"{member.name} is a device or a pipe")
        parts = PurePosixPath(member.name).parts
        folders.update(parts[:1])
        if len(folders) > 1 or (len(parts) < 2 and not member.isdir()):
            raise bad_archive(source, f"{member.name} is outside its one folder")
        name = PurePosixPath(*parts[1:])
        if name in members and not (member.isdir() and members[name].isdir()):
            raise bad_archive(source, f"it holds {name} twice")
        if member.islnk() and member.linkname not in files:
            raise bad_archive(source, f"{name} is a hard link to no file of this archive")
        members[name] = member
        if member.isfile():
            files.add(member.name)
        for kind in Kind:
            if str(name) == kind.index_name and member.isfile():
                if member.size > MAX_INDEX_BYTES:
                    raise bad_archive(source, f"its {name} is over {MAX_INDEX_BYTES // MIB} MiB")
                contents = parse_contents(kind, _open(archive, member).read(), source)
    others = {str(name) for name, member in members.items() if not member.isdir()}
    for name in members:
        if not others.isdisjoint(map(str, name.parents)):
            raise bad_archive(source, f"the path {name} leads through a link or a file")
    if contents is None:
        raise bad_archive(source, "it has neither bundle.json nor set.json")
    return members, contents


def _extract(archive: tarfile.TarFile, members: _Members, destination: Path) -> None:
    written: dict[str, Path] = {}
    for name, member in members.items():
        target = destination / name
        (target if member.isdir() else target.parent).mkdir(parents=True, exist_ok=True)
        if member.issym():
            target.symlink_to(member.linkname)
        elif member.islnk():
            target.hardlink_to(written[member.linkname])
        elif member.isfile():
            with target.open("xb") as file:
                shutil.copyfileobj(_open(archive, member), file, MIB)
            _stamp(target, member.mode, member.mtime)
            written[member.name] = target


def _open(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    file = archive.extractfile(member)
    assert file is not None
    return file


def _stamp(path: Path, mode: int, modified: float) -> None:
    """Owners and special bits are dropped. The time is kept, since bytecode may depend on it."""
    path.chmod(0o755 if mode & 0o100 else 0o644)
    os.utime(path, (modified, modified))


def _on_disk(size: int) -> int:
    return (size // _BLOCK_BYTES + 1) * _BLOCK_BYTES

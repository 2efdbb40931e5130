"""An ext2, ext3 or ext4 file system inside an image, through debugfs."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from duckboard.bake.errors import BadOverlay, UnknownImage
from duckboard.bake.image import copy_sparsely
from duckboard.bake.partitions import Partition, grow_last
from duckboard.bake.programs import program
from duckboard.bake.volume import TOP, Change, Node
from duckboard.programs import ProgramFailed, run

KINDS = ("ext2", "ext3", "ext4")
# A line of `ls -p`: /inode/mode/uid/gid/name/size/. A name may hold anything but a slash.
_ENTRY = re.compile(r"^/([1-9]\d*)/([0-7]+)/(-?\d+)/(-?\d+)/([^/]+)/\d*/$", re.MULTILINE)
_LINK_IN_INODE = re.compile(r'^Fast link dest: "(.*)"$', re.MULTILINE | re.DOTALL)
_E2FSCK_GAVE_UP = 4


class Space(Struct, frozen=True):
    block_bytes: int
    free_bytes: int
    reserved_bytes: int
    """The part of `free_bytes` that `df` and an update do not count."""
    free_inodes: int
    bytes_per_inode: int

    @property
    def available_bytes(self) -> int:
        return max(0, self.free_bytes - self.reserved_bytes)


class Ext4:
    def __init__(self, image: Path, partition: Partition) -> None:
        self.partition = partition
        self._image = image
        self._listings: dict[Path, dict[str, Node]] = {}
        self._inodes = {TOP: "<2>"}
        # An image of a card that was pulled while mounted has a journal to replay first.
        checked = self._e2fsck("-p")
        if checked.returncode >= _E2FSCK_GAVE_UP:
            raise UnknownImage(
                f"its {partition} cannot be used",
                expected="a file system that e2fsck accepts",
                found=" | ".join((checked.stdout + checked.stderr).strip().splitlines()[:6]),
                fix="download the image again; if a feature is unsupported, update e2fsprogs",
            )

    def listing(self, folder: Path) -> Mapping[str, Node]:
        if folder not in self._listings:
            node = None if folder == TOP else self.listing(folder.parent).get(folder.name)
            exists = folder == TOP or (node and node.is_folder)
            printed = self._debugfs([f"ls -p {self._inodes[folder]}"]) if exists else ""
            entries = self._listings[folder] = {}
            for inode, mode, uid, gid, name in _ENTRY.findall(printed):
                if name not in (".", ".."):
                    entries[name] = Node(int(mode, 8), int(uid) % 2**32, int(gid) % 2**32)
                    self._inodes[folder / name] = f"<{inode}>"
        return self._listings[folder]

    def read(self, files: Sequence[Path]) -> list[bytes]:
        with TemporaryDirectory(dir=self._image.parent) as scratch:
            copies = [Path(scratch, str(number)) for number in range(len(files))]
            self._debugfs(
                [
                    f"dump {self._inode(file)} {copy.relative_to(self._image.parent)}"
                    for file, copy in zip(files, copies, strict=True)
                ]
            )
            return [copy.read_bytes() for copy in copies]

    def read_link(self, link: Path) -> str:
        short = _LINK_IN_INODE.search(self._debugfs([f"stat {self._inode(link)}"]))
        return short[1] if short else os.fsdecode(self.read([link])[0])

    def apply(self, changes: Sequence[Change]) -> None:
        removals = [
            f"{'rmdir' if change.old.is_folder else 'rm'} {_quoted(change.path)}"
            for change in reversed(changes)
            if change.old and not change.keeps_folder
        ]
        additions = [command for change in changes for command in _addition(change)]
        self._debugfs([*removals, *additions], "-w")
        self._listings.clear()
        if (checked := self._e2fsck("-fn")).returncode:
            raise _failure(f"e2fsck finds {self.partition} damaged after writing", checked.stdout)

    def space(self) -> Space:
        printed = self._debugfs(["stats -h"])
        fields = {name: int(n) for name, n in re.findall(r"^(.+): +(\d+)$", printed, re.MULTILINE)}
        block = fields["Block size"]
        return Space(
            block_bytes=block,
            free_bytes=fields["Free blocks"] * block,
            reserved_bytes=fields["Reserved block count"] * block,
            free_inodes=fields["Free inodes"],
            bytes_per_inode=fields["Blocks per group"] * block // fields["Inodes per group"],
        )

    def grow(self, extra: int) -> None:
        """Lengthen the partition, which must be the last, and fill it with the file system."""
        if extra:
            self.partition = grow_last(self._image, self.partition, extra)
        # On a copy, because resize2fs cuts a file down to the file system's size, offset or not.
        alone = self._image.with_name("partition.img")
        with self._image.open("r+b") as image:
            with alone.open("w+b") as copy:
                image.seek(self.partition.start)
                copy.truncate(copy_sparsely(image, copy, self.partition.size))
            run(program("resize2fs"), "-f", alone.name, cwd=alone.parent)
            with alone.open("rb") as copy:
                image.seek(self.partition.start)
                copy_sparsely(copy, image, self.partition.size)
        alone.unlink()
        self._listings.clear()

    def _inode(self, path: Path) -> str:
        """By number, a vendor's file needs no quoting."""
        self.listing(path.parent)
        return self._inodes[path]

    def _debugfs(self, commands: Sequence[str], *options: str) -> str:
        done = self._run("debugfs", *options, "-f", "-", script="\n".join([*commands, ""]))
        # debugfs exits 0 whatever fails. After its banner, all on stderr is a complaint.
        complaints = done.stderr.partition("\n")[2]
        if done.returncode or complaints.strip():
            raise _failure(f"debugfs failed on {self.partition}", complaints)
        return done.stdout

    def _e2fsck(self, option: str) -> subprocess.CompletedProcess[str]:
        return self._run("e2fsck", option)

    def _run(self, name: str, *options: str, script: str = "") -> subprocess.CompletedProcess[str]:
        # By its bare name, since a `?` in a folder's name would start the options.
        device = f"{self._image.name}?offset={self.partition.start}"
        return subprocess.run(
            [program(name), *options, device],
            cwd=self._image.parent,
            env={**os.environ, "LC_ALL": "C", "DEBUGFS_PAGER": "__none__"},
            input=script,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
        )


def _addition(change: Change) -> Iterator[str]:
    if not (node := change.new):
        return
    path = _quoted(change.path)
    # debugfs makes `/name` in its current folder, and older ones `write` a name with slashes in it.
    yield f"cd {_quoted(change.path.parent)}"
    if node.is_folder:
        yield from () if change.keeps_folder else (f"mkdir {path}",)
    elif node.is_link:
        yield f"symlink {path} {_quoted(os.readlink(change.source))}"
    else:
        yield f"write {_quoted(change.source)} {_quoted(change.path.name)}"
        yield f"sif {path} mtime @{int(change.source.stat().st_mtime)}"
    yield f"sif {path} mode 0{node.mode:o}"
    yield f"sif {path} uid {node.uid}"
    yield f"sif {path} gid {node.gid}"


def _quoted(text: Path | str) -> str:
    if re.search(r"[\r\n]", str(text)):
        raise BadOverlay(
            f"the name {str(text)!r} cannot be written",
            expected="a name on one line",
            found="a line break in it",
            fix="rename the file",
        )
    return '"{}"'.format(str(text).replace('"', '""'))


def _failure(message: str, printed: str) -> ProgramFailed:
    return ProgramFailed(
        message,
        expected="no complaint",
        found=" | ".join(printed.strip().splitlines()[:8]),
        fix="check the free space beside --out, and that e2fsprogs is 1.47 or newer",
    )

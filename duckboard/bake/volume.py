"""What bake needs of one file system inside an image."""

import stat
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from duckboard.bake.partitions import Partition

TOP = Path("/")


class Node(Struct, frozen=True):
    mode: int
    """With the kind, as in `st_mode`."""
    uid: int = 0
    gid: int = 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class Change(Struct, frozen=True):
    """`path` becomes `new`, with the content of `source`. Without `new` it is deleted."""

    path: Path
    old: Node | None
    new: Node | None
    source: Path

    @property
    def keeps_folder(self) -> bool:
        return bool(self.old and self.new and self.old.is_folder and self.new.is_folder)


class Volume(Protocol):
    """Paths are absolute within the volume, and lead through no link."""

    partition: Partition

    def listing(self, folder: Path) -> Mapping[str, Node]:
        """Empty where there is no such folder."""

    def read(self, files: Sequence[Path]) -> list[bytes]: ...

    def read_link(self, link: Path) -> str: ...

    def apply(self, changes: Sequence[Change]) -> None:
        """`changes` are in order of path, so a folder comes before what it holds."""

"""Puts the staged changes on the card: makes room, writes, and reads everything back."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from duckboard.bake.card import Card
from duckboard.bake.errors import NoRoom
from duckboard.bake.ext4 import Ext4
from duckboard.bake.partitions import follower
from duckboard.bake.volume import Change, Volume
from duckboard.files import MIB
from duckboard.programs import ProgramFailed

_GROWTH_STEP = 16 * MIB
_MOST_STEPS = 20
_SPARE_BYTES_PER_INODE = 64 * 1024  # about the mean size of a release's files


def by_volume(card: Card, changes: Sequence[Change]) -> dict[Volume, list[Change]]:
    """Raises if a mount would hide any of them."""
    grouped: dict[Volume, list[Change]] = {}
    for change in changes:
        volume, inner = card.place(change.path)
        grouped.setdefault(volume, []).append(replace(change, path=inner))
    return {volume: sorted(own, key=lambda change: change.path) for volume, own in grouped.items()}


def make_room(card: Card, volume: Ext4, changes: Sequence[Change], spare: int) -> str | None:
    """Grow `volume` until `changes` fit with `spare` bytes left. Says so, if it had to."""
    if not _shortfall(volume, changes, spare):
        return None
    before = volume.partition.size
    volume.grow(0)  # a file system may be smaller than its partition
    for _ in range(_MOST_STEPS):
        if not (missing := _shortfall(volume, changes, spare)):
            size = volume.partition.size
            return f"grew {volume.partition} from {before // MIB} to {size // MIB} MiB"
        if follower(volume.partition, card.partitions):
            break
        volume.grow((missing * 11 // 10 // _GROWTH_STEP + 1) * _GROWTH_STEP)
    space, blocker = volume.space(), follower(volume.partition, card.partitions)
    raise NoRoom(
        f"no room on {volume.partition}"
        + (f", which cannot grow because {blocker} follows it" if blocker else ""),
        expected=f"{_needed(changes, space.block_bytes) / MIB:.1f} MiB for {len(changes)} files"
        + (f", and {spare // MIB} MiB to spare for updates" if spare else ""),
        found=f"{space.available_bytes / MIB:.1f} MiB and {space.free_inodes} inodes free",
        fix="use an image in which that partition is larger or last, or bake less onto it"
        + ("; --spare sets the room for updates" if spare else ""),
    )


def write(volume: Volume, changes: Sequence[Change]) -> None:
    volume.apply(changes)
    files = [change.path for change in changes if change.new and change.new.is_file]
    for change in changes:
        found = volume.listing(change.path.parent).get(change.path.name)
        # FAT holds no modes or owners.
        if found != change.new if isinstance(volume, Ext4) else found is None:
            raise _not_as_written(change, str(found))
    contents = dict(zip(files, volume.read(files), strict=True))
    for change in changes:
        if change.path in contents and contents[change.path] != change.source.read_bytes():
            raise _not_as_written(change, "other content")
        is_link = change.new and change.new.is_link
        if is_link and volume.read_link(change.path) != os.readlink(change.source):
            raise _not_as_written(change, "another target")


def _needed(changes: Sequence[Change], block: int) -> int:
    sizes = (change.source.lstat().st_size for change in changes if change.new)
    # A hundredth more, for the blocks that map large files and list large folders.
    return sum((size // block + 1) * block for size in sizes) * 101 // 100


def _shortfall(volume: Ext4, changes: Sequence[Change], spare: int) -> int:
    space = volume.space()
    free = space.available_bytes if spare else space.free_bytes
    in_bytes = _needed(changes, space.block_bytes) + spare - free
    inodes = len(changes) + spare // _SPARE_BYTES_PER_INODE - space.free_inodes
    return max(0, in_bytes, inodes * space.bytes_per_inode)


def _not_as_written(change: Change, found: str) -> ProgramFailed:
    return ProgramFailed(
        f"{change.path} does not read back as it was written",
        expected=str(change.new),
        found=found,
        fix="check the free space beside --out, and that e2fsprogs is 1.47 or newer",
    )

"""An image's partition table, MBR or GPT, through sfdisk and blkid."""

import json
import os
import subprocess
from pathlib import Path

from msgspec import Struct

from duckboard.bake.errors import UnknownImage
from duckboard.bake.programs import program
from duckboard.files import MIB
from duckboard.programs import ProgramFailed, run

_EXTENDED_TYPES = ("5", "f", "85")


class Partition(Struct, frozen=True):
    number: int
    start: int
    size: int
    file_system: str
    tags: dict[str, str]
    """The names that fstab may call it by: UUID, LABEL, PARTUUID and PARTLABEL."""

    @property
    def end(self) -> int:
        return self.start + self.size

    def __str__(self) -> str:
        return f"partition {self.number} ({self.file_system})"


def read_partitions(image: Path) -> list[Partition]:
    try:
        listing = _sfdisk(image, "--json")
        table = json.loads(listing[listing.index("{") :])["partitiontable"]
        entries = table["partitions"]
    except (ProgramFailed, KeyError, ValueError):
        content = _probe(image, 0).get("TYPE")
        raise UnknownImage(
            "has no partitions",
            expected="a whole disk's image (.img or .img.xz) with an MBR or a GPT",
            found=f"a bare {content} file system" if content else "no partition table",
            fix="use the image that the vendor says to flash; unpack a .zip, .gz or .7z first",
        ) from None
    partitions = []
    for entry in entries:
        number = int(entry["node"].removeprefix(image.name))
        start, size = (entry[key] * table["sectorsize"] for key in ("start", "size"))
        if start + size > image.stat().st_size:
            raise UnknownImage(
                f"is cut short: partition {number} ends outside it",
                expected=f"at least {start + size:,} bytes",
                found=f"{image.stat().st_size:,} bytes",
                fix="download it again, and compare the vendor's checksum",
            )
        probed = {"TYPE": "extended"} if entry["type"] in _EXTENDED_TYPES else _probe(image, start)
        tags = {
            "UUID": probed.get("UUID", ""),
            "LABEL": probed.get("LABEL", ""),
            "PARTUUID": entry.get("uuid") or f"{table.get('id', '')[2:]}-{number:02x}",
            "PARTLABEL": entry.get("name", ""),
        }
        partitions.append(Partition(number, start, size, probed.get("TYPE", "unknown"), tags))
    return partitions


def follower(partition: Partition, partitions: list[Partition]) -> Partition | None:
    """The partition that stands in the way of growing this one."""
    return next((other for other in partitions if other.start >= partition.end), None)


def grow_last(image: Path, partition: Partition, extra: int) -> Partition:
    """Lengthen the image and its last partition by `extra` bytes. Every identifier is kept."""
    partitions = read_partitions(image)
    end = partition.end + extra
    os.truncate(image, max(image.stat().st_size, end + MIB))  # GPT keeps a copy at the very end
    if "label: gpt" in _sfdisk(image, "--dump"):
        _sfdisk(image, "--relocate", "gpt-bak-std")
    holders = [p for p in partitions if p.file_system == "extended" and p.end > partition.start]
    for each in (*holders, partition):
        sectors = (max(end, each.end) - each.start) // 512
        _sfdisk(
            image, "--no-reread", "--no-tell-kernel", "-N", str(each.number), script=f",{sectors}"
        )
    return next(each for each in read_partitions(image) if each.number == partition.number)


def _sfdisk(image: Path, *options: str, script: str = "") -> str:
    command = (str(program("sfdisk")), *options, image.name)
    return run(*command, cwd=image.parent, stdin=script, env={"LC_ALL": "C"})


def _probe(image: Path, offset: int) -> dict[str, str]:
    """Empty where blkid knows no file system. Odd bytes in a label come as `\\x20` does."""
    command = [program("blkid"), "-p", "-o", "udev", "-O", str(offset), image]
    printed = subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout
    found = dict(line.removeprefix("ID_FS_").split("=", 1) for line in printed.splitlines())
    return found | {"LABEL": found.get("LABEL_ENC", "").replace(r"\x20", " ")}

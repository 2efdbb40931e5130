"""What the system on a card will mount, by its fstab and its mount units."""

import re
from pathlib import Path

from msgspec import Struct

from duckboard.bake.partitions import Partition

_BY_TAG = re.compile(r'(?:(PARTUUID|PARTLABEL|UUID|LABEL)=|/dev/disk/by-(\w+)/)"?(.+?)"?')
_BY_NUMBER = re.compile(r"/dev/(?:mmcblk\d+p|vd[a-z])(\d+)")


class Mount(Struct, frozen=True):
    what: str
    where: Path
    kind: str
    options: str
    declared_in: Path | str

    @property
    def is_bind(self) -> bool:
        return not {"bind", "rbind"}.isdisjoint(self.options.split(","))

    def partition(self, partitions: list[Partition]) -> Partition | None:
        if numbered := _BY_NUMBER.fullmatch(self.what):
            return next((each for each in partitions if each.number == int(numbered[1])), None)
        if not (tagged := _BY_TAG.fullmatch(self.what)):
            return None
        tag, wanted = (tagged[1] or tagged[2]).upper(), tagged[3].replace(r"\x20", " ").lower()
        return next((each for each in partitions if each.tags.get(tag, "").lower() == wanted), None)


IN_MEMORY = [
    Mount("memory", Path(where), "tmpfs", "", "systemd")
    for where in ("/dev", "/proc", "/run", "/sys")
]


def parse_fstab(text: str, file: Path) -> list[Mount]:
    rows = (line.split() for line in text.splitlines() if not line.lstrip().startswith("#"))
    mounts = []
    for row in (row for row in rows if len(row) > 1 and row[1].startswith("/")):
        what, where, kind, options, *_ = [field.replace(r"\040", " ") for field in row] + ["", ""]
        mounts.append(Mount(what, Path(where), kind, options, file))
    return mounts


def parse_mount_unit(text: str, file: Path) -> list[Mount]:
    """Enabled or not: the agent's RequiresMountsFor= starts any that covers its folder."""
    keys = dict(re.findall(r"^\s*(What|Where|Type|Options)\s*=\s*(.*?)\s*$", text, re.MULTILINE))
    if not keys.keys() >= {"What", "Where"}:
        return []
    kind, options = keys.get("Type", ""), keys.get("Options", "")
    return [Mount(keys["What"], Path(keys["Where"]), kind, options, file)]

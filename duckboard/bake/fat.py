"""A FAT boot partition inside an image, through mtools. Only files can be added or replaced."""

import stat
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp

from duckboard.bake.errors import BadOverlay
from duckboard.bake.partitions import Partition
from duckboard.bake.programs import program
from duckboard.bake.volume import TOP, Change, Node
from duckboard.programs import run


class Fat:
    def __init__(self, image: Path, partition: Partition) -> None:
        self.partition = partition
        self._image = image
        self._copy = self._copy_out()

    def listing(self, folder: Path) -> Mapping[str, Node]:
        copy = self._copy / folder.relative_to(TOP)
        return {
            entry.name: Node(stat.S_IFMT(entry.stat().st_mode) | 0o755)
            for entry in (copy.iterdir() if copy.is_dir() else ())
        }

    def read(self, files: Sequence[Path]) -> list[bytes]:
        return [(self._copy / file.relative_to(TOP)).read_bytes() for file in files]

    def read_link(self, link: Path) -> str:
        raise AssertionError(f"FAT lists no links, yet {link} was taken for one")

    def apply(self, changes: Sequence[Change]) -> None:
        for change in changes:
            if change.new and change.new.is_folder:
                self._mtools("mmd", f"::{change.path}")
            elif change.new and change.new.is_file:
                self._mtools("mcopy", "-D", "o", change.source, f"::{change.path}")
            else:
                raise BadOverlay(
                    f"{change.path} would be a link on {self.partition}",
                    expected="plain files and folders, which are all that FAT holds",
                    found="a link",
                    fix="put the file itself in the overlay",
                )
        self._copy = self._copy_out()

    def _copy_out(self) -> Path:
        folder = Path(mkdtemp(dir=self._image.parent))
        self._mtools("mcopy", "-s", "-n", "::/", folder)
        return folder

    def _mtools(self, name: str, *arguments: str | Path) -> None:
        device = f"{self._image.name}@@{self.partition.start}"
        run(
            *(program(name), "-i", device, *arguments),
            cwd=self._image.parent,
            env={"MTOOLS_SKIP_CHECK": "1"},
        )

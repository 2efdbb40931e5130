"""An image's partitions, seen as the one tree that its system will see once it has booted."""

from collections.abc import Callable, Mapping
from pathlib import Path

from duckboard.bake import ext4
from duckboard.bake.errors import HiddenByMount, UnknownImage
from duckboard.bake.fat import Fat
from duckboard.bake.mounts import IN_MEMORY, Mount, parse_fstab, parse_mount_unit
from duckboard.bake.partitions import Partition, read_partitions
from duckboard.bake.volume import TOP, Node, Volume
from duckboard.symlinks import MAX_LINKS, resolve_links

_SYSTEMD_FOLDERS = tuple(map(Path, ("/etc/systemd", "/usr/lib/systemd", "/lib/systemd")))
_FSTAB = Path("/etc/fstab")
_ELF_MAGIC, _ELF_MACHINE, _AARCH64 = b"\x7fELF", slice(18, 20), b"\xb7\0"


class Card:
    def __init__(self, image: Path, root_number: int | None = None) -> None:
        self.partitions = read_partitions(image)
        self._image = image
        self._volumes: dict[int, Volume] = {}
        self._mounts: dict[Path, Mount] = {}
        self._refuse_verity()
        self.root = self._find_root(root_number)
        self._require_arm64()

    def mount(self, replaced: Callable[[Path], bytes | None]) -> None:
        """Follow the card's mounts from now on. `replaced` gives a file that will be another."""

        def text(file: Path) -> str:
            return (replaced(file) or self.read(file) or b"").decode(errors="replace")

        etc, *vendors = (self.resolve(folder / "system") for folder in _SYSTEMD_FOLDERS)
        own = {name for name in self.listing(etc) if name.endswith(".mount")}
        mounts = []
        # In systemd's order: /etc outranks fstab, which outranks the vendor's units.
        for folder in vendors:
            for name in sorted(self.listing(folder).keys() - own):
                if name.endswith(".mount"):
                    mounts += parse_mount_unit(text(folder / name), folder / name)
        mounts += parse_fstab(text(_FSTAB), _FSTAB)
        for name in sorted(own):
            mounts += parse_mount_unit(text(etc / name), etc / name)
        places = {self.resolve(mount.where): mount for mount in (*mounts, *IN_MEMORY)}
        self._mounts = {where: mount for where, mount in places.items() if where != TOP}

    def place(self, path: Path, _binds: int = 0) -> tuple[Volume, Path]:
        """Where a resolved path really is. Raises where it is on none of the partitions."""
        where = next((each for each in (path, *path.parents) if each in self._mounts), None)
        if where is None:
            return self.root, path
        mount, inside = self._mounts[where], path.relative_to(where)
        if mount.is_bind and _binds < MAX_LINKS:
            return self.place(Path(mount.what) / inside, _binds + 1)
        partition = mount.partition(self.partitions)
        if partition and (volume := self._volume(partition)):
            return volume, TOP / inside
        found = f"{partition}" if partition else f"{mount.what}, no partition of this image"
        raise HiddenByMount(
            f"{mount.declared_in} mounts {mount.what} over {where}, which would hide {path}",
            expected=f"that {where} is on an ext4 partition of this image",
            found=found,
            fix="bake an image that holds that partition, or run install.sh on the booted robot",
        )

    def node(self, path: Path) -> Node | None:
        """Of a resolved path. What a mount hides is not there."""
        try:
            volume, inner = self.place(path)
        except HiddenByMount:
            return None
        return Node(0o40755) if inner == TOP else volume.listing(inner.parent).get(inner.name)

    def listing(self, folder: Path) -> Mapping[str, Node]:
        try:
            volume, inner = self.place(folder)
        except HiddenByMount:
            return {}
        return volume.listing(inner)

    def read(self, path: Path) -> bytes | None:
        path = self.resolve(path)
        if not ((node := self.node(path)) and node.is_file):
            return None
        volume, inner = self.place(path)
        return volume.read([inner])[0]

    def read_link(self, link: Path) -> str:
        volume, inner = self.place(link)
        return volume.read_link(inner)

    def resolve(self, path: Path) -> Path:
        def target_of(step: Path) -> Path | None:
            node = self.node(step)
            return Path(self.read_link(step)) if node and node.is_link else None

        return resolve_links(path, target_of)

    def _volume(self, partition: Partition) -> Volume | None:
        if partition.number not in self._volumes:
            if partition.file_system in ext4.KINDS:
                self._volumes[partition.number] = ext4.Ext4(self._image, partition)
            elif partition.file_system == "vfat":
                self._volumes[partition.number] = Fat(self._image, partition)
        return self._volumes.get(partition.number)

    def _find_root(self, number: int | None) -> Volume:
        roots = [
            volume
            for partition in self.partitions
            if partition.file_system in ext4.KINDS and number in (None, partition.number)
            if (volume := self._volume(partition))
            if any(folder.name in volume.listing(folder.parent) for folder in _SYSTEMD_FOLDERS)
        ]
        if len(roots) > 1:
            raise UnknownImage(
                "has more than one root file system",
                expected="one partition with systemd on it",
                found=" and ".join(str(root.partition) for root in roots),
                fix="name the one that boots first with --root-partition",
            )
        if not roots:
            raise UnknownImage(
                "has no ext4 root with systemd" + (f" in partition {number}" if number else ""),
                expected="an ext4 partition that holds /etc/systemd or /usr/lib/systemd",
                found=", ".join(map(str, self.partitions)),
                fix="bake the board's Armbian image; on another, run install.sh on the robot",
            )
        return roots[0]

    def _refuse_verity(self) -> None:
        for partition in self.partitions:
            if partition.file_system == "DM_verity_hash":
                raise UnknownImage(
                    "is protected by dm-verity, so a changed copy would not boot",
                    expected="a root that may be changed",
                    found=str(partition),
                    fix="flash it as it is, and run install.sh on the robot",
                )

    def _require_arm64(self) -> None:
        shell = self.read(Path("/bin/sh")) or b""
        if shell.startswith(_ELF_MAGIC) and shell[_ELF_MACHINE] != _AARCH64:
            raise UnknownImage(
                "is not a system for ARM64",
                expected="a /bin/sh for aarch64",
                found=f"one for ELF machine {int.from_bytes(shell[_ELF_MACHINE], 'little')}",
                fix="download the 64-bit image for the robot's board",
            )

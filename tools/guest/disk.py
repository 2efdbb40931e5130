"""A partitioned disk with every obstacle that `bake` must clear on a vendor's image."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from duckboard.files import MIB
from tools.guest import system
from tools.host import debian
from tools.host.cache import cached
from tools.host.programs import progress, require, run

_LOADER_MIB = 16  # where Rockchip's boot loader would be
_ROOT_MIB = 512  # with room in /var/tmp for a bundle and its unpacked folder


def vendor_disk(data_mib: int = 1024) -> Path:
    """A sparse image: the root, then `data_mib` for `/var/lib/robot`. Boot a copy of it."""
    packages = debian.download(system.PACKAGES, "arm64", dependencies=True)
    # For ssh-keygen alone, whose libraries are among those.
    packages += debian.download(["openssh-client"], "arm64")
    sources = [Path(__file__), Path(system.__file__), *system.own_files()]
    inputs: list[str | bytes] = [package.sha256 for package in packages]
    inputs += map(Path.read_bytes, sources)

    def build(folder: Path) -> None:
        progress("building the guest's disk")
        image = folder / "vendor.img"
        image.touch()
        os.truncate(image, (_LOADER_MIB + _ROOT_MIB + data_mib + 1) * MIB)
        table = f"label: gpt\nstart={_LOADER_MIB}MiB, size={_ROOT_MIB}MiB\nsize={data_mib}MiB"
        table += f", start={_LOADER_MIB + _ROOT_MIB}MiB\n"
        run(require("sfdisk", "fdisk"), "--quiet", "--no-tell-kernel", image, stdin=table)
        with TemporaryDirectory(dir=folder) as scratch:
            root, data = Path(scratch, "root"), Path(scratch, "data")
            data.mkdir()
            system.lay_out(packages, root)
            _format(image, "rootfs", _LOADER_MIB, _ROOT_MIB, root)
            _format(image, "robot", _LOADER_MIB + _ROOT_MIB, data_mib, data)
        owner = "".join(f"sif /home/duck {id} {system.OPERATOR_ID}\n" for id in ("uid", "gid"))
        device = f"{image}?offset={_LOADER_MIB * MIB}"
        run(require("debugfs", "e2fsprogs"), "-w", "-f", "-", device, stdin=owner)

    return cached("guest-disk", [*inputs, str(data_mib)], build) / "vendor.img"


def copy_disk(image: Path, copy: Path) -> Path:
    """Copy-on-write where the file system can, and sparse everywhere."""
    run("cp", "--reflink=auto", "--no-preserve=mode", image, copy)
    return copy


def _format(image: Path, label: str, start_mib: int, size_mib: int, content: Path) -> None:
    as_root: list[str | Path] = [require("fakeroot")] if os.geteuid() else []
    run(
        *(*as_root, require("mke2fs", "e2fsprogs"), "-q", "-F", "-t", "ext4", "-T", "default"),
        *("-b", "4096", "-L", label, "-d", content, "-E", f"offset={start_mib * MIB},nodiscard"),
        *(image, f"{size_mib}M"),
    )

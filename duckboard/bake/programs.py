"""The programs that bake runs. It names those that are missing, and installs none."""

import os
import shutil
import sys
from pathlib import Path

from duckboard.bake.emulator import QEMU_VARIABLE, Emulator, probe_emulator
from duckboard.programs import ProgramMissing, find_program

# Each with its package on Debian and Ubuntu.
DISK_PROGRAMS = {
    "blkid": "util-linux",
    "debugfs": "e2fsprogs",
    "e2fsck": "e2fsprogs",
    "mcopy": "mtools",
    "mmd": "mtools",
    "resize2fs": "e2fsprogs",
    "sfdisk": "fdisk",
}


def require_programs(out: Path) -> Emulator:
    """Raises one fault for all that is missing. Returns the emulator that it found."""
    if sys.platform != "linux":
        raise ProgramMissing(
            "bake runs only on Linux",
            expected="Linux, for the programs that write a card's file systems",
            found=sys.platform,
            fix="bake in WSL or a virtual machine; or flash the vendor's image as it is, and use "
            "`duckboard release install --host`",
        )
    needed = DISK_PROGRAMS | ({"xz": "xz-utils"} if out.suffix.lower() == ".xz" else {})
    missing = {name: package for name, package in needed.items() if not find_program(name)}
    qemu = (
        os.environ.get(QEMU_VARIABLE)
        or shutil.which("qemu-aarch64")
        or shutil.which("qemu-aarch64-static")
    )
    if qemu and not missing:
        return probe_emulator(qemu)
    if not qemu:
        missing["qemu-aarch64"] = "qemu-user"
    packages = " ".join(sorted(set(missing.values())))
    raise ProgramMissing(
        f"bake needs programs that are not installed: {', '.join(missing)}",
        expected="each on PATH, or in /usr/sbin",
        found="no such program",
        fix=f"on Debian or Ubuntu: sudo apt-get install {packages}",
    )


def program(name: str) -> Path:
    """One that `require_programs` has found."""
    return find_program(name) or Path(name)

"""Runs the ARM64 bundle's programs on an emulated Cortex-A55, with no root and no binfmt_misc."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from duckboard.bake.emulator import (
    BOARD_CPU,
    QEMU_VARIABLE,
    Emulator,
    NoEmulator,
    probe_emulator,
    require_arm64,
)
from duckboard.errors import InstallationFault
from tools.host import debian
from tools.host.cache import cached

# Debian 13's own QEMU 10.0 cannot open a serial port (it lacks TCGETS2). The backport can.
_SUITE = f"{debian.SUITE}-backports"
_OWN_QEMU = f"set {QEMU_VARIABLE} to a qemu-aarch64 of version 10.2 or newer"


def emulator_command(folder: Path) -> list[str]:
    """The arguments that run that bundle's `duckboard`. Add its own after them."""
    return [*emulated_python(folder), "-m", "duckboard"]


def emulated_python(folder: Path) -> list[str]:
    """The arguments that run that bundle's Python."""
    require_arm64(folder, folder)
    return Emulator(qemu()).python(folder)


def qemu() -> Path:
    """The user's own qemu-aarch64, else Debian's static one, which runs on any Linux."""
    if chosen := os.environ.get(QEMU_VARIABLE):
        return probe_emulator(chosen, (BOARD_CPU,)).program
    try:
        packages = debian.download(["qemu-user"], debian.host_arch(), suite=_SUITE)
    except InstallationFault as fault:
        raise NoEmulator(
            f"QEMU cannot be obtained: {fault}",
            expected=f"the package qemu-user of Debian {_SUITE}",
            found=fault.found,
            fix=f"{fault.fix}; or {_OWN_QEMU}",
        ) from None

    def keep_one_program(folder: Path) -> None:
        with TemporaryDirectory(dir=folder) as scratch:
            debian.extract(packages, Path(scratch))
            Path(scratch, "usr/bin/qemu-aarch64").rename(folder / "qemu-aarch64")

    return cached("qemu-user", [packages[0].sha256], keep_one_program) / "qemu-aarch64"

"""Runs the ARM64 bundle's programs on an emulated Cortex-A55, with no root and no binfmt_misc."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from duckboard.errors import Fault, InstallationFault
from duckboard.interpreter import EMULATOR_VARIABLE, bundled_python
from duckboard.release.contents import Kind, read_contents
from tools.host import debian
from tools.host.cache import cached

CPU = "cortex-a55"
QEMU_VARIABLE = "DUCKBOARD_QEMU"

# Debian 13's own QEMU 10.0 cannot open a serial port (it lacks TCGETS2). The backport can.
_SUITE = f"{debian.SUITE}-backports"
_OWN_QEMU = f"set {QEMU_VARIABLE} to a qemu-aarch64 of version 10.2 or newer"


class NoEmulator(InstallationFault):
    code = "tools.no_emulator"


class WrongArchitecture(Fault):
    code = "tools.wrong_architecture"


def emulator_command(folder: Path) -> list[str]:
    """The arguments that run that bundle's `duckboard`. Add its own after them."""
    return [*emulated_python(folder), "-m", "duckboard"]


def emulated_python(folder: Path) -> list[str]:
    """The arguments that run that bundle's Python."""
    if (arch := str(read_contents(Kind.RELEASE, folder).arch)) != "arm64":
        raise WrongArchitecture(
            f"is a bundle for {arch}, which a Cortex-A55 cannot run",
            expected="arm64",
            found=arch,
            fix="build the board's (make bundle ARCH=arm64), or run this one's bin/duckboard",
            path=folder,
        )
    program = qemu()
    settings = [f"{name}={value}" for name, value in emulator_environment(program).items()]
    return ["env", *settings, str(program), *bundled_python(folder.resolve())]


def emulator_environment(program: Path) -> dict[str, str]:
    """What makes the emulated program's children run on the same emulator and CPU."""
    return {EMULATOR_VARIABLE: str(program), "QEMU_CPU": CPU}


def qemu() -> Path:
    """The user's own qemu-aarch64, else Debian's static one, which runs on any Linux."""
    if chosen := os.environ.get(QEMU_VARIABLE):
        return _checked(chosen)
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


def _checked(chosen: str) -> Path:
    program = shutil.which(chosen)
    if program is None:
        found = "no such program"
    elif CPU.encode() not in subprocess.run([program, "-cpu", "help"], capture_output=True).stdout:
        found = f"a program that does not list {CPU} under `-cpu help`"
    else:
        return Path(program).absolute()
    raise NoEmulator(
        f"{QEMU_VARIABLE} names {chosen}, which cannot emulate the board",
        expected=f"a qemu-aarch64 with the CPU {CPU}",
        found=found,
        fix=f"{_OWN_QEMU}, or unset it to use Debian's",
    )

"""Runs an ARM64 bundle's programs under QEMU, with no root and no binfmt_misc."""

import shutil
import subprocess
from pathlib import Path

from msgspec import Struct

from duckboard.errors import InstallationFault
from duckboard.interpreter import EMULATOR_VARIABLE, bundled_python
from duckboard.release.contents import Kind, read_contents
from duckboard.release.errors import WrongArchitecture

QEMU_VARIABLE = "DUCKBOARD_QEMU"
BOARD_CPU = "cortex-a55"
# Debian 12's QEMU has no A55. The A76 has the same instructions, and the A53 a subset of them.
_CPUS = (BOARD_CPU, "cortex-a76", "cortex-a53")


class NoEmulator(InstallationFault):
    code = "bake.no_emulator"


class Emulator(Struct, frozen=True):
    program: Path
    cpu: str = BOARD_CPU

    @property
    def environment(self) -> dict[str, str]:
        """What makes the emulated program's children run on the same emulator and CPU."""
        return {EMULATOR_VARIABLE: str(self.program), "QEMU_CPU": self.cpu}

    def python(self, bundle: Path) -> list[str]:
        """The arguments that run the Python of that unpacked bundle."""
        settings = [f"{name}={value}" for name, value in self.environment.items()]
        return ["env", *settings, str(self.program), *bundled_python(bundle.resolve())]

    def duckboard(self, bundle: Path) -> list[str]:
        return [*self.python(bundle), "-m", "duckboard"]


def probe_emulator(name: str, cpus: tuple[str, ...] = _CPUS) -> Emulator:
    """That program, with the first of `cpus` that it can emulate."""
    found = "no such program"
    if program := shutil.which(name):
        listed = subprocess.run([program, "-cpu", "help"], input=b"", capture_output=True).stdout
        for cpu in cpus:
            if cpu.encode() in listed:
                return Emulator(Path(program).absolute(), cpu)
        found = f"a program that does not list {cpus[-1]} under `-cpu help`"
    raise NoEmulator(
        f"{name} cannot emulate the board",
        expected=f"a qemu-aarch64 with the CPU {' or '.join(cpus)}",
        found=found,
        fix=f"set {QEMU_VARIABLE} to a newer qemu-aarch64, or unset it to use Debian's",
    )


def require_arm64(bundle: Path, source: Path) -> None:
    """`bundle` is unpacked, and `source` is what the user named."""
    if (arch := str(read_contents(Kind.RELEASE, bundle).arch)) != "arm64":
        raise WrongArchitecture(
            f"is a bundle for {arch}, which a Cortex-A55 cannot run",
            expected="arm64",
            found=arch,
            fix="use the bundle whose name ends in -arm64.tar.gz",
            path=source,
        )

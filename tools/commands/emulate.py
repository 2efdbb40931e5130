import os
from pathlib import Path

import click

from duckboard.cli.options import PATH
from tools.bundle.unpack import unpack
from tools.emulation.user_mode import emulator_command


@click.command()
@click.argument("bundle", type=PATH)
@click.argument("arguments", nargs=-1, metavar="-- ARGS...")
def command(bundle: Path, arguments: tuple[str, ...]) -> None:
    """Run a bundle's `duckboard ARGS` on an emulated Cortex-A55.

    BUNDLE is an ARM64 archive, or its unpacked folder. Files, sockets, signals and the exit code
    pass through. DUCKBOARD_QEMU names a qemu-aarch64 to use instead of Debian's.
    """
    program = [*emulator_command(unpack(bundle)), *arguments]
    os.execvp(program[0], program)

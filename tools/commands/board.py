import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
from msgspec.structs import replace

from duckboard.bake.emulator import Emulator
from duckboard.bake.programs import DISK_PROGRAMS
from duckboard.bake.recipe import bake
from duckboard.bake.termination import exit_on_termination
from duckboard.cli.options import PATH
from duckboard.release.keys import read_key
from tools.bundle.build import cached_bundle
from tools.emulation.user_mode import qemu
from tools.guest.board import console_command
from tools.guest.practice import practice_recipe, write_synthetic_set
from tools.host.programs import progress, require


@click.command()
@click.argument("bundle", type=PATH, required=False)
@click.option("--policies", type=PATH, help="As for bake. Without it, synthetic ones.")
@click.option("--config", type=PATH, help="As for bake.")
@click.option(
    "--overlay",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    help="Files to put in the robot, which has no network; as for bake.",
)
@click.option("--trust", type=PATH, multiple=True, metavar="KEY.pub", help="A key for updates.")
def command(
    bundle: Path | None, policies: Path | None, trust: tuple[Path, ...], **rest: Any
) -> None:
    """Boot a practice robot under QEMU, and give this terminal its root shell.

    It is an emulated board with BUNDLE baked in (by default, this checkout) and the fake body.
    `poweroff` ends it, and so does Ctrl-A then X. Nothing in it is kept.
    """
    exit_on_termination()
    for program, package in DISK_PROGRAMS.items():
        require(program, package)
    with TemporaryDirectory(prefix="duckboard-board-") as scratch:
        disk = Path(scratch, "card.img")
        policies = policies or write_synthetic_set(Path(scratch, "policies"))
        recipe = practice_recipe(bundle or cached_bundle("arm64"), policies)
        keys = tuple(map(read_key, trust))
        bake(replace(recipe, trust=keys, **rest), disk, Emulator(qemu()), progress)
        board = console_command(disk)
        progress("booting, which can take a minute. To leave: poweroff, or Ctrl-A then X")
        sys.exit(subprocess.run(board).returncode)

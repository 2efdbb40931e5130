"""The command that makes a card's image."""

from pathlib import Path
from typing import Any

import click

from duckboard.bake import SPARE_MIB
from duckboard.cli.options import PATH
from duckboard.cli.output import echo, echo_warning
from duckboard.robot import BOARDS
from duckboard.text import printable


def _body(_ctx: click.Context, _parameter: click.Parameter, body: str | None) -> str | None:
    from duckboard.bodies.choose import make_body

    if body is None or body == "bus":
        return body
    try:
        make_body(body)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return printable(body)


@click.command()
@click.argument("image", type=PATH)
@click.argument("bundle", type=PATH)
@click.option("--out", type=PATH, required=True, help="The new image: NAME.img or NAME.img.xz.")
@click.option(
    "--board",
    type=click.Choice(BOARDS, case_sensitive=False),
    required=True,
    help="The factory's is face-board-v1. The wrong one turns the IMU by 90 degrees.",
)
@click.option(
    "--policies", type=PATH, help="A folder of policies, or an archive from `release pack`."
)
@click.option("--config", type=PATH, help="Becomes /var/lib/robot/robotd.toml.")
@click.option(
    "--overlay",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    help="Your own files, laid out like the robot's root.",
)
@click.option(
    "--trust",
    type=PATH,
    multiple=True,
    metavar="KEY.pub",
    help="A key for updates. By default, your own.",
)
@click.option("--body", callback=_body, help="bus (the default), twin, fake or sim:HOST:PORT.")
@click.option(
    "--spare",
    "spare_mib",
    type=click.IntRange(0, 65_536),
    default=SPARE_MIB,
    show_default=True,
    metavar="MIB",
    help="Leave this much free in /var/lib/robot, for updates.",
)
@click.option("--root-partition", type=click.IntRange(1), help="Where the image has two roots.")
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
def command(out: Path, force: bool, trust: tuple[Path, ...], **recipe: Any) -> None:
    """Make a vendor's IMAGE (.img or .img.xz) and an ARM64 BUNDLE into a card that walks.

    The input is never changed. Needs Linux but no root, and mounts nothing.
    """
    from duckboard.bake.programs import require_programs

    emulator = require_programs(out)

    # Only now, since these modules may not import on another system than Linux.
    from duckboard.bake.recipe import Recipe, bake
    from duckboard.bake.termination import exit_on_termination
    from duckboard.cli.views.robot import echo_slots
    from duckboard.protocol.policies import Slot
    from duckboard.release.keys import keys_to_trust

    exit_on_termination()
    report = bake(
        Recipe(**recipe, trust=tuple(keys_to_trust(trust))),
        out,
        emulator,
        lambda step: echo(f"... {step}", err=True),
        replace=force,
    )
    for note in report.notes:
        echo(note)
    echo_slots(map(Slot.read, report.slots))
    for warning in report.warnings:
        echo_warning(warning)
    echo(f"wrote {out} and {out.name}.sha256")

from pathlib import Path

import click

from duckboard.cli.options import PATH, Connect, json_option, robot_option
from duckboard.config.settings import SLOTS, is_off


@click.command()
@click.argument("slot", type=click.Choice(SLOTS, case_sensitive=False))
@click.argument("path")
@click.option("--in-place", is_flag=True, help="Load the file where it is, without a copy.")
@click.option("--state-dir", type=PATH, help="Where the copy goes.  [default: the agent's own]")
@robot_option
@json_option
def command(
    slot: str, path: str, in_place: bool, state_dir: Path | None, connect: Connect, as_json: bool
) -> None:
    """Run the policy at PATH in a slot, from now on. A PATH of `none` turns the slot off."""
    from duckboard.cli.swaps import echo_swap
    from duckboard.client.swaps import TIMEOUT_S, await_swap
    from duckboard.client.upload import delivered

    with connect(TIMEOUT_S) as robot:
        if is_off(path):
            wanted, intent = "none", robot.load_policy(slot, "none")
        else:
            with delivered(robot, Path(path), state_dir, in_place=in_place) as there:
                wanted, intent = str(there), robot.load_policy(slot, there)
        echo_swap(await_swap(robot, [slot], wanted, intent), as_json)

import click

from duckboard.cli.options import Connect, json_option, robot_option
from duckboard.config.settings import SLOTS


@click.command()
@click.argument("slot", type=click.Choice(SLOTS, case_sensitive=False))
@robot_option
@json_option
def command(slot: str, connect: Connect, as_json: bool) -> None:
    """Return a slot to the policy that it ran before, with that one's tuning."""
    from duckboard.cli.swaps import echo_swap, progress_teller
    from duckboard.client.changes import undo
    from duckboard.client.swaps import TIMEOUT_S

    with connect(TIMEOUT_S) as robot:
        echo_swap(undo(robot, slot, progress_teller()), as_json)

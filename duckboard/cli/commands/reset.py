import click

from duckboard.cli.options import Connect, json_option, robot_option
from duckboard.config.settings import SLOTS


@click.command()
@click.argument("slot", type=click.Choice(SLOTS, case_sensitive=False), required=False)
@robot_option
@json_option
def command(slot: str | None, connect: Connect, as_json: bool) -> None:
    """Put a slot back to its default policy; without one, all seven."""
    from duckboard.cli.swaps import echo_swap
    from duckboard.client.swaps import TIMEOUT_S, await_swap

    with connect(TIMEOUT_S) as robot:
        intent = robot.reset_policy(slot)
        echo_swap(await_swap(robot, [slot] if slot else SLOTS, None, intent), as_json)

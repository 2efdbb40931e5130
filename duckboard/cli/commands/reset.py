import click

from duckboard.cli.options import Connect, json_option, robot_option
from duckboard.config.settings import SLOTS


@click.command()
@click.argument("slot", type=click.Choice(SLOTS, case_sensitive=False), required=False)
@click.option("--no-trial", is_flag=True, help="Do not try the default on the twin first.")
@robot_option
@json_option
def command(slot: str | None, no_trial: bool, connect: Connect, as_json: bool) -> None:
    """Put a slot back to its default policy; without one, all seven."""
    from duckboard.cli.swaps import echo_swap, progress_teller
    from duckboard.client.changes import ask_to_load, await_load
    from duckboard.client.swaps import TIMEOUT_S

    with connect(TIMEOUT_S) as robot:
        answer = ask_to_load(robot, slot, None, trial=not no_trial)
        echo_swap(await_load(robot, slot, None, answer, progress_teller()), as_json)

import click

from duckboard.cli.options import Connect, json_option, robot_option


@click.command()
@robot_option
@json_option
def command(connect: Connect, as_json: bool) -> None:
    """Read the config's [policy] and every policy's file again."""
    from duckboard.cli.swaps import echo_swap, progress_teller
    from duckboard.client.changes import reload
    from duckboard.client.swaps import TIMEOUT_S

    with connect(TIMEOUT_S) as robot:
        echo_swap(reload(robot, progress_teller()), as_json)

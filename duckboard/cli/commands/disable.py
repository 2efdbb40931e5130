import click

from duckboard.cli.intents import report_accepted
from duckboard.cli.options import Connect, json_option, robot_option


@click.command()
@robot_option
@json_option
def command(connect: Connect, as_json: bool) -> None:
    """Stop the policy at once. Torque stays on, and the robot holds its home pose or its seat.

    Nothing balances it then, so steady a robot that stands. `rest` lies it down instead.
    """
    with connect() as robot:
        report_accepted(robot.disable().reason, "disabled", as_json)

import click

from duckboard.cli.intents import report_accepted
from duckboard.cli.options import Connect, json_option, robot_option


@click.command()
@robot_option
@json_option
def command(connect: Connect, as_json: bool) -> None:
    """Turn torque on, ramp to the home pose, and let the policy drive.

    It is refused, with the cause, where a joint, a servo, the IMU or the battery is unfit.
    """
    with connect() as robot:
        report_accepted(robot.enable().reason, "enabled", as_json)

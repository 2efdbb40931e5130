import click

from duckboard.cli.intents import report_accepted
from duckboard.cli.options import Connect, json_option, robot_option
from duckboard.cli.output import echo
from duckboard.errors import RobotFault


class NotConfirmed(RobotFault):
    code = "relax.not_confirmed"


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@robot_option
@json_option
def command(yes: bool, connect: Connect, as_json: bool) -> None:
    """Turn torque off. A robot that is not held or seated will drop."""
    from duckboard.client.motion import await_no_torque

    with connect() as robot:
        echo("warning: with torque off the robot will drop, so hold it or sit it down", err=True)
        if not (yes or _agrees()):
            raise NotConfirmed(
                "not confirmed, so torque is as it was",
                expected="the answer y, or --yes",
                found="no such answer",
                fix="hold the robot, and run `duckboard relax --yes`",
            )
        # An agent at its limit of connections has closed the first one during the question.
        with robot.another() as fresh:
            reason = fresh.relax().reason
            if await_no_torque(fresh, reason):
                reason = None
        report_accepted(reason, "relaxed: torque is off", as_json)


def _agrees() -> bool:
    try:
        return click.confirm("Turn torque off?", err=True)
    except click.Abort:
        echo(err=True)
        return False

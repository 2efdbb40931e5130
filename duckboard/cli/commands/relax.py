from pathlib import Path

import click

from duckboard.cli.intents import report_accepted
from duckboard.cli.options import json_option, socket_option
from duckboard.cli.output import echo
from duckboard.errors import RobotFault
from duckboard.protocol.client import Client


class NotConfirmed(RobotFault):
    code = "relax.not_confirmed"


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@socket_option
@json_option
def command(yes: bool, socket_path: Path, as_json: bool) -> None:
    """Turn torque off. A robot that is not held or seated will drop."""
    with Client(socket_path) as client:
        echo("warning: with torque off the robot will drop, so hold it or sit it down", err=True)
        if not (yes or _agrees()):
            raise NotConfirmed(
                "not confirmed, so torque is as it was",
                expected="the answer y, or --yes",
                found="no such answer",
                fix="hold the robot, and run `duckboard relax --yes`",
            )
        report_accepted(client.ask("robot.relax"), "relaxed: torque is off", as_json)


def _agrees() -> bool:
    try:
        return click.confirm("Turn torque off?", err=True)
    except click.Abort:
        echo(err=True)
        return False

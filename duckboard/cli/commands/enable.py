from pathlib import Path

import click

from duckboard.cli.intents import report_accepted
from duckboard.cli.options import json_option, socket_option
from duckboard.protocol.client import Client


@click.command()
@socket_option
@json_option
def command(socket_path: Path, as_json: bool) -> None:
    """Turn torque on, ramp to the home pose, and let the policy drive."""
    with Client(socket_path) as client:
        report_accepted(client.ask("robot.enable", on=True), "enabled", as_json)

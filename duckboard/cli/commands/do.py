import itertools
from pathlib import Path

import click

from duckboard.cli.intents import report_accepted
from duckboard.cli.options import json_option, socket_option
from duckboard.protocol.client import Client

_LOOKS_A_SECOND = 10
_LONGEST_RAMP_S = 5


@click.command()
@click.argument("skill")
@socket_option
@json_option
def command(skill: str, socket_path: Path, as_json: bool) -> None:
    """Start a skill, such as kick_left, ground_pick or sit_toggle. The robot must be enabled."""
    with Client(socket_path) as client:
        _wait_out_the_ramp(client)
        report_accepted(client.ask("robot.do", skill=skill), f"{skill}: started", as_json)


def _wait_out_the_ramp(client: Client) -> None:
    """So that `duckboard enable && duckboard do ...` works."""
    states = itertools.islice(client.states(_LOOKS_A_SECOND), _LOOKS_A_SECOND * _LONGEST_RAMP_S)
    # Two looks, since the robot holds for one tick between the ramp and the policy.
    for pair in itertools.pairwise(states):
        if all(state.get("policy") != "homing" for state in pair):
            return

import itertools
import time
from typing import TYPE_CHECKING

import click

from duckboard.cli.intents import report_accepted
from duckboard.cli.options import Connect, json_option, robot_option

if TYPE_CHECKING:
    from duckboard.client.robot import Robot

_LOOKS_A_SECOND = 10
_LONGEST_RAMP_S = 5
_SEAT_LABELS = ("sit", "rise")


@click.command()
@click.argument("skill")
@robot_option
@json_option
def command(skill: str, connect: Connect, as_json: bool) -> None:
    """Start a skill, such as kick_left, ground_pick or sit_toggle. The robot must be enabled."""
    with connect() as robot:
        _wait_out_the_ramp(robot)
        _wait_out_the_seat(robot)
        report_accepted(robot.do(skill).reason, f"{skill}: started", as_json)


def _wait_out_the_ramp(robot: "Robot") -> None:
    """So that `duckboard enable && duckboard do ...` works."""
    states = itertools.islice(robot.states(_LOOKS_A_SECOND), _LOOKS_A_SECOND * _LONGEST_RAMP_S)
    # Two looks, since the robot holds for one tick between the ramp and the policy.
    for pair in itertools.pairwise(states):
        if all(state.policy != "homing" for state in pair):
            return


def _wait_out_the_seat(robot: "Robot") -> None:
    """Nothing may start while the robot sits down or rises, as it does after a seated start."""
    for _ in range(_LOOKS_A_SECOND * _LONGEST_RAMP_S):
        status = robot.status()
        if not status or status.policy not in _SEAT_LABELS or robot.safe_to_restart().safe:
            return
        time.sleep(1 / _LOOKS_A_SECOND)

"""The commands that turn the policy and torque on and off, or start a skill."""

import itertools
import time
from typing import TYPE_CHECKING

import click

from duckboard.cli.options import Connect, json_option, robot_option
from duckboard.cli.output import echo, echo_json
from duckboard.errors import RobotFault

if TYPE_CHECKING:
    from duckboard.client.robot import Robot

_LOOKS_A_SECOND = 10
_LONGEST_RAMP_S = 5
_SEAT_LABELS = ("sit", "rise")
# The stride, the seat and the rest pose take under 7 s, and longer on a slow machine.
_LYING_DOWN_S = 30


@click.command()
@robot_option
@json_option
def enable_command(connect: Connect, as_json: bool) -> None:
    """Turn torque on, ramp to the home pose, and let the policy drive.

    It is refused, with the cause, where a joint, a servo, the IMU or the battery is unfit.
    """
    with connect() as robot:
        report_accepted(robot.enable().reason, "enabled", as_json)


@click.command()
@robot_option
@json_option
def disable_command(connect: Connect, as_json: bool) -> None:
    """Stop the policy at once. Torque stays on, and the robot holds its home pose or its seat.

    Nothing balances it then, so steady a robot that stands. `rest` lies it down instead.
    """
    with connect() as robot:
        report_accepted(robot.disable().reason, "disabled", as_json)


@click.command()
@click.argument("skill")
@robot_option
@json_option
def do_command(skill: str, connect: Connect, as_json: bool) -> None:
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


@click.command()
@robot_option
@json_option
def rest_command(connect: Connect, as_json: bool) -> None:
    """Lie the robot down gently, and turn torque off.

    A robot that is driving sits first. One that cannot sit is lowered by fading its gain, so steady
    it. A servo that has latched an error is rebooted.
    """
    from duckboard.client.motion import await_no_torque

    with connect() as robot:
        reason = robot.rest().reason
        confirmed = await_no_torque(robot, reason, first_s=_LYING_DOWN_S)
        report_accepted(reason, "at rest: torque is off" if confirmed else "lying down", as_json)


class NotConfirmed(RobotFault):
    code = "relax.not_confirmed"


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@robot_option
@json_option
def relax_command(yes: bool, connect: Connect, as_json: bool) -> None:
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


def report_accepted(reason: str | None, otherwise: str, as_json: bool) -> None:
    if as_json:
        echo_json({"ok": True, "reason": reason})
    else:
        echo(reason or otherwise)

import click

from duckboard.cli.intents import report_accepted
from duckboard.cli.options import Connect, json_option, robot_option

# The stride, the seat and the rest pose take under 7 s, and longer on a slow machine.
_LYING_DOWN_S = 30


@click.command()
@robot_option
@json_option
def command(connect: Connect, as_json: bool) -> None:
    """Lie the robot down gently, and turn torque off.

    A robot that is driving sits first. One that cannot sit is lowered by fading its gain, so steady
    it. A servo that has latched an error is rebooted.
    """
    from duckboard.client.motion import await_no_torque

    with connect() as robot:
        reason = robot.rest().reason
        confirmed = await_no_torque(robot, reason, first_s=_LYING_DOWN_S)
        report_accepted(reason, "at rest: torque is off" if confirmed else "lying down", as_json)

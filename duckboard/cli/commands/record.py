import click

from duckboard.cli.options import Connect, json_option, robot_option
from duckboard.cli.output import echo, echo_json
from duckboard.errors import RobotFault

_TIMEOUT_S = 60  # a worn card can take many seconds over one write


@click.command()
@robot_option
@json_option
def command(connect: Connect, as_json: bool) -> None:
    """Save the last 30 s of the flight recorder, and print the file's path."""
    from duckboard.client.errors import UnknownMethod

    with connect(_TIMEOUT_S) as robot:
        try:
            path = robot.record()
        except UnknownMethod:
            raise RobotFault(
                "this daemon has no flight recorder",
                expected="duckboard's agent",
                found="the stock robotd, or another daemon",
                fix="`duckboard report --out report.tar.gz` plots a live sample from any daemon",
                path=robot.socket,
            ) from None
    if as_json:
        echo_json({"ok": True, "path": path})
    else:
        echo(path)

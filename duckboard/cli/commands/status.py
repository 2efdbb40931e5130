import click

from duckboard.cli.options import Connect, json_option, robot_option
from duckboard.cli.output import echo_json
from duckboard.cli.robot_status import echo_status


@click.command()
@robot_option
@json_option
@click.pass_context
def command(ctx: click.Context, connect: Connect, as_json: bool) -> None:
    """Show the robot's health and what each slot runs. Exits 0 only when healthy."""
    with connect() as robot:
        snapshot = robot.snapshot()
    if as_json:
        echo_json({"ok": snapshot.health.healthy, **snapshot.to_json()})
    else:
        echo_status(snapshot)
    ctx.exit(0 if snapshot.health.healthy else 1)

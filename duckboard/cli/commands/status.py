import contextlib
from pathlib import Path

import click

from duckboard.cli.options import json_option, socket_option
from duckboard.cli.output import echo_json
from duckboard.cli.robot_status import echo_status
from duckboard.protocol import jsonrpc
from duckboard.protocol.client import Client, UnknownMethod


@click.command()
@socket_option
@json_option
@click.pass_context
def command(ctx: click.Context, socket_path: Path, as_json: bool) -> None:
    """Show the robot's health and what each slot runs. Exits 0 only when healthy."""
    with Client(socket_path) as client:
        answers = {
            "hello": client.call("hello", api_version=jsonrpc.API_VERSION),
            "health": client.call("robot.health"),
            "policies": client.call("robot.policies"),
        }
        with contextlib.suppress(UnknownMethod):
            answers["agent"] = client.call("duckboard.status")
    healthy = bool(answers["health"].get("healthy"))
    if as_json:
        echo_json({"ok": healthy, **answers})
    else:
        echo_status(**answers)
    ctx.exit(0 if healthy else 1)

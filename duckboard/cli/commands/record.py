from pathlib import Path

import click

from duckboard.cli.options import json_option, socket_option
from duckboard.cli.output import echo, echo_json
from duckboard.errors import RobotFault
from duckboard.protocol.client import Client, UnknownMethod, require_accepted

_TIMEOUT_S = 60  # a worn card can take many seconds over one write


@click.command()
@socket_option
@json_option
def command(socket_path: Path, as_json: bool) -> None:
    """Save the last 30 s of the flight recorder, and print the file's path."""
    with Client(socket_path, _TIMEOUT_S) as client:
        try:
            answer = client.call("duckboard.record")
        except UnknownMethod:
            raise RobotFault(
                "this daemon has no flight recorder",
                expected="duckboard's agent",
                found="the stock robotd, or another daemon",
                fix="`duckboard report --out report.tar.gz` plots a live sample from any daemon",
                path=socket_path,
            ) from None
    require_accepted("duckboard.record", answer)
    if as_json:
        echo_json({"ok": True, "path": answer["path"]})
    else:
        echo(answer["path"])

"""What the commands that move the robot share."""

from duckboard.cli.output import echo, echo_json


def report_accepted(reason: str | None, otherwise: str, as_json: bool) -> None:
    if as_json:
        echo_json({"ok": True, "reason": reason})
    else:
        echo(reason or otherwise)

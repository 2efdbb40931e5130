from pathlib import Path

import click

from duckboard.cli.options import json_option, socket_option
from duckboard.cli.swaps import TIMEOUT_S, report_swap
from duckboard.config.settings import SLOTS
from duckboard.protocol.client import Client


@click.command()
@click.argument("slot", type=click.Choice(SLOTS, case_sensitive=False), required=False)
@socket_option
@json_option
def command(slot: str | None, socket_path: Path, as_json: bool) -> None:
    """Put a slot back to its default policy; without one, all seven."""
    with Client(socket_path, TIMEOUT_S) as client:
        reason = client.ask("robot.loadPolicy", slot=slot, path=None)
        report_swap(client, [slot] if slot else SLOTS, None, reason, as_json)

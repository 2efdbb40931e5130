import contextlib
import os
from pathlib import Path

import click

from duckboard import paths
from duckboard.cli.options import PATH, json_option, socket_option
from duckboard.cli.swaps import TIMEOUT_S, report_swap
from duckboard.config.settings import SLOTS, is_off
from duckboard.protocol.client import Client, Refused, UnknownMethod


@click.command()
@click.argument("slot", type=click.Choice(SLOTS, case_sensitive=False))
@click.argument("path")
@click.option("--in-place", is_flag=True, help="Load the file where it is, without a copy.")
@click.option("--state-dir", type=PATH, help="Where the copy goes.  [default: the agent's own]")
@socket_option
@json_option
def command(
    slot: str, path: str, in_place: bool, state_dir: Path | None, socket_path: Path, as_json: bool
) -> None:
    """Run the policy at PATH in a slot, from now on. A PATH of `none` turns the slot off."""
    from duckboard.model.store import stored_copy

    given = "none" if is_off(path) else os.path.abspath(path)
    with Client(socket_path, TIMEOUT_S) as client:
        with contextlib.ExitStack() as copy:
            wanted = given
            if not in_place and given != "none":
                folder = state_dir.absolute() if state_dir else _state_dir_of(client)
                wanted = str(copy.enter_context(stored_copy(Path(given), folder)))
            try:
                reason = client.ask("robot.loadPolicy", slot=slot, path=wanted)
            except Refused as refusal:
                refusal.message = refusal.message.replace(wanted, given)
                raise
        report_swap(client, [slot], wanted, reason, as_json)


def _state_dir_of(client: Client) -> Path:
    try:
        return Path(client.call("duckboard.status")["state_dir"])
    except UnknownMethod:
        return paths.STATE_DIR

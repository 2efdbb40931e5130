import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from duckboard.cli.options import Connect, json_option, robot_option
from duckboard.cli.output import echo, echo_json
from duckboard.config.settings import SLOTS

if TYPE_CHECKING:
    from duckboard.protocol.changes import HistoryEntry

_ROW = "  {:<10} {:<16} {:<12} {:<12} {:>8} {:>5}  {}"


@click.command()
@click.argument("slot", type=click.Choice(SLOTS, case_sensitive=False), required=False)
@robot_option
@json_option
def command(slot: str | None, connect: Connect, as_json: bool) -> None:
    """List what each slot has run, the latest first."""
    from duckboard.client.changes import history

    with connect() as robot:
        answer = history(robot)
    entries = [entry for entry in answer.history if slot in (None, entry.slot)]
    if as_json:
        rows = [entry.to_json() for entry in entries]
        echo_json({"ok": True, "history": rows, "warnings": list(answer.warnings)})
        return
    head = _ROW.format("state", "loaded", "digest", "trial", "driven", "falls", "from")
    echo(head if entries else f"{slot or 'this robot'} has run no policy yet")
    for name in dict.fromkeys(entry.slot for entry in entries):
        echo(name)
        for entry in entries:
            if entry.slot == name:
                for line in entry_lines(entry):
                    echo(line)
    for warning in answer.warnings:
        echo(f"warning: {warning}")


def entry_lines(entry: "HistoryEntry") -> Iterator[str]:
    from duckboard.cli.slots import spell_tuning

    minutes, seconds = divmod(round(entry.driven_s), 60)
    loaded = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.loaded_at))
    source = (entry.source or "off") + (" (default)" if entry.default else "")
    digest, driven = (entry.digest or "-")[:12], f"{minutes}:{seconds:02}"
    yield _ROW.format(entry.state, loaded, digest, entry.trial or "-", driven, entry.falls, source)
    probation = "on probation" if entry.probation else None
    for detail in spell_tuning(entry.tuning), probation, entry.trial_reason, entry.note:
        if detail:
            yield f"  {'':<10} {detail}"

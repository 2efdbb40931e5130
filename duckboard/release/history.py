"""What happened and why. Entries are numbered, since the board has no clock to trust."""

import json
from enum import StrEnum

from msgspec import Struct, structs

from duckboard import paths
from duckboard.files import MIB, UnreadableFile, read_regular, write_atomically

HISTORY = paths.STATE_DIR / "history.jsonl"
MAX_ENTRIES = 200
_MAX_REASON_CHARS = 1000


class Event(StrEnum):
    INSTALLED = "installed"
    REFUSED = "refused"
    SWITCHED = "trial"  # the stored word stays, since every release reads this file
    KEPT = "kept"
    ROLLED_BACK = "rolled_back"
    TOOK_OVER = "took_over"
    HANDED_BACK = "handed_back"
    UNINSTALLED = "uninstalled"


class Entry(Struct, frozen=True):
    number: int
    kind: str
    name: str
    event: str
    reason: str


def read_history(root: paths.Root) -> list[Entry]:
    """A damaged line is skipped: the links hold the state, and this only explains it."""
    try:
        lines = read_regular(root.locate(HISTORY), 4 * MIB).splitlines()
    except UnreadableFile:
        return []
    entries = []
    for line in lines:
        try:
            fields = json.loads(line)
            texts = (str(fields[key]) for key in ("kind", "name", "event", "reason"))
            entries.append(Entry(int(fields["number"]), *texts))
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            continue
    return entries


def record(root: paths.Root, kind: str, name: str, event: Event, reason: str) -> None:
    entries = read_history(root)
    number = entries[-1].number + 1 if entries else 1
    entries.append(Entry(number, kind, name, event, reason[:_MAX_REASON_CHARS]))
    lines = (json.dumps(structs.asdict(entry)) + "\n" for entry in entries[-MAX_ENTRIES:])
    write_atomically(root.locate(HISTORY), "".join(lines).encode())

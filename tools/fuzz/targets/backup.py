"""`slot-history.backup.json`, as the agent reads it when the history itself is damaged."""

from duckboard.errors import Fault
from duckboard.slots.history import History
from duckboard.slots.history_file import backup_file, history_file
from tools.fuzz.mutators import mutate_value
from tools.fuzz.properties import empty_folder, require_clear
from tools.fuzz.targets import history

MAX_BYTES, WORDS, seeds, mutate = history.MAX_BYTES, history.WORDS, history.seeds, mutate_value


def check(data: bytes) -> None:
    folder = empty_folder("backup")
    history_file(folder).path.write_text("{")
    backup_file(folder).path.write_bytes(data)
    try:
        document = backup_file(folder).read()
    except Fault as fault:
        require_clear(fault)
        document = None
    started = History(folder)
    assert started.was_damaged
    assert not started.inherits, "damage must not spare a policy its trial"
    records = {record for of_slot in started.records.values() for record in of_slot}
    assert records == set(document.entries if document else ())

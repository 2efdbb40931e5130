"""A stored vet book: shown, added to, and read again."""

import json

from duckboard.cli.views.service_record import render
from duckboard.errors import Fault
from duckboard.protocol.vetbook import Vetbook
from duckboard.recording import vetbook
from duckboard.text import printable
from tools.fuzz.mutators import mutate_value
from tools.fuzz.properties import JSON_WORDS, empty_folder, require_clear

MAX_BYTES = 4096
WORDS = (*JSON_WORDS, str(2**63), '"schema":', '"retired":', '"identity":', '"trips":', '"lows":')
mutate = mutate_value
_MORE = {"powered_s": 2.5, "falls": 1, "lowest_volts": 7.1, "skills": {"bow": 1}, "lows": {"a": 1}}


def seeds() -> list[bytes]:
    wear = {"torqued_s": 7200.5, "hottest_c": 61, "trips": {"overload": 2, "unknown": 1}}
    retired = [{"installed": 1, "removed": 2, "wear": wear, "identity": None}]
    knee = {"id": 23, "joint": "left_knee", "wear": wear, "retired": retired, "unknown": [1.5]}
    life = {"powered_s": 9e3, "falls": 3, "boots": 7, "skills": {"bow": 2}, "lows": {"a": -1.5}}
    events = [{"at": 1_790_000_000, "kind": "note", "text": "new feet"}]
    books = [
        {"schema": 1, "opened": 1_780_000_000, "life": life, "events": events, "unknown": 0.5},
        {"schema": 1, "motors": [knee | {"identity": {"model": 1200}}], "last_volts": 7.4},
    ]
    return [json.dumps(book).encode() for book in books] + [b"{}"]


def check(data: bytes) -> None:
    path = empty_folder("vetbook") / "vetbook.json"
    path.write_bytes(data)
    file = vetbook.book_file(path)
    try:
        before = file.read()
    except Fault as fault:
        require_clear(fault)
        file.recover()
        assert [each.read_bytes() for each in path.parent.iterdir()] == [data], "the book was lost"
        return
    assert before
    _show(before)
    assert vetbook.update_book(path, _live_a_little) is None
    after = file.read()
    assert after
    _show(after)
    assert after["events"][-1]["kind"] == "swap"
    assert all(after[key] == before[key] for key in before.keys() - {"life", "motors", "events"})


def _live_a_little(book: vetbook.Book) -> None:
    vetbook.merge(book["life"], _MORE)
    vetbook.merge(vetbook.motor(book, 23)["wear"], {"hot_s": 2.0, "trips": {"overload": 1}})
    vetbook.replace_servo(book, 23)


def _show(book: vetbook.Book) -> None:
    message = Vetbook.read(book)
    json.dumps(message.to_json(), allow_nan=False)
    for line in render(message):
        printable(line).encode()

from typing import Annotated

import pytest
from msgspec import Meta, Struct

from duckboard import schema
from duckboard.state_file import DamagedState, NewerState, Recovered, StateFile


class Trim(Struct, frozen=True):
    angle: Annotated[float, Meta(ge=-1, le=1)]


@pytest.fixture
def file(tmp_path):
    return StateFile(tmp_path / "trim.json", lambda table: schema.parse(Trim, table), limit=5000)


def test_no_file_is_no_fault_and_what_is_written_comes_back(file):
    assert file.recover() == Recovered()
    file.write({"angle": 0.5})
    assert file.recover() == Recovered(Trim(0.5))


def test_a_file_saved_by_a_windows_editor_reads_the_same(file):
    file.path.write_bytes(b'\xef\xbb\xbf{"schema_version": 1,\r\n"angle": 0.5}\r\n')
    assert file.read() == Trim(0.5)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\0" * 64,
        b'{"schema_version": 1, "ang',
        b"[1]",
        b"[" * 4000,
        b'{"angle": 0.5}',
        b'{"schema_version": 1, "angle": NaN}',
        b'{"schema_version": 1, "angle": 0.5, "unknown": 1e999}',
        b'{"schema_version": 1, "angle": "wide"}',
        b" " * 5001,
    ],
    ids=lambda content: repr(content[:40]),
)
def test_a_damaged_file_is_named_and_only_its_owner_moves_it_aside(file, content):
    file.path.write_bytes(content)
    with pytest.raises(DamagedState, match=r"trim\.json: is damaged"):
        file.read()
    recovered = file.recover()
    (aside,) = file.kept_aside()
    assert aside.read_bytes() == content
    assert aside.name in recovered.fault.message
    assert (recovered.value, recovered.writable, file.path.exists()) == (None, True, False)


def test_a_second_damaged_file_does_not_replace_the_first(file):
    for content in (b"first", b"second"):
        file.path.write_bytes(content)
        file.recover()
    assert [path.read_bytes() for path in file.kept_aside()] == [b"first", b"second"]


def test_a_newer_releases_file_stays_where_it_is(file):
    file.path.write_text('{"schema_version": 2}')
    recovered = file.recover()
    assert isinstance(recovered.fault, NewerState)
    assert (recovered.writable, file.path.exists()) == (False, True)

"""Recordings that no agent wrote. Each is refused, or can be replayed and exported."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from duckboard.recording.file import RecordingFault, parse_recording
from tools.fuzz.targets import recording as target

ODD_HEADER = r'{"format": 1, "reason": "fall", "hz": 50, "wall_time": 1, "\ud800": 1}'


def changed(**arrays):
    content = io.BytesIO()
    np.savez(content, **{**np.load(io.BytesIO(target.seeds()[0])), **arrays})
    return content.getvalue()


@pytest.mark.parametrize(
    ("arrays", "reason"),
    [
        ({"label": np.full(3, 0x7FFFFFFF, "u4").view("U1")}, "not Unicode"),
        ({"label": np.tile(np.uint32([97, 0x770A20]), 3).view("U2")}, "not Unicode"),
        ({"header": np.array(ODD_HEADER)}, "not Unicode"),
        ({"state_after_1": np.zeros(4, "i1")}, "int8"),
    ],
)
def test_what_cannot_be_printed_or_would_swell_is_refused(arrays, reason):
    with pytest.raises(RecordingFault, match=reason):
        parse_recording(changed(**arrays), Path("a.npz"))


@pytest.mark.parametrize(
    "arrays", [{"volts": np.zeros(3, np.longdouble)}, {"actions": np.full((3, 14), 1e300)}]
)
def test_floats_of_another_width_are_read_as_the_usual_ones(arrays):
    (name,) = arrays
    assert parse_recording(changed(**arrays), Path("a.npz")).ticks[name].dtype == np.float32
    target.check(changed(**arrays))


@pytest.mark.parametrize(
    "more",
    [
        {"motors": 3, "policies": [], "robot": {}, "wall_time": -1e300},
        {"motors": [None, {"joint": "mouth", "wear": {"hot_s": 10**400}}], "policies": {"a": 1}},
        {"policies": {"walk": {"digest": []}}, "stopped_by": "\ud800", "robot": "\ud800"},
    ],
)
def test_a_header_with_odd_fields_still_gets_its_page(more):
    header = {"format": 1, "reason": "fall", "hz": 50, "wall_time": 1, **more}
    target.check(changed(header=np.array(json.dumps(header))))


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_compression_whose_size_cannot_be_bounded_is_refused(method):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        archive.writestr("header.npy", b"")
    with pytest.raises(RecordingFault, match="another method than deflate"):
        parse_recording(content.getvalue(), Path("a.npz"))


def test_a_member_that_claims_to_run_past_the_end_is_called_damaged():
    content = bytearray(changed())
    content[28:30] = b"\xff\xff"  # the length of the first member's extra field
    with pytest.raises(RecordingFault, match="cut off, damaged"):
        parse_recording(bytes(content), Path("a.npz"))

import gzip
import io
import json
import zipfile

import numpy as np
import pytest

from duckboard.recording import file
from duckboard.recording.file import RecordingFault, list_recordings, load_recording, save_recording
from tests.support.commands import CHECKOUT


def changed(path, header=None, **arrays):
    with np.load(path) as old:
        header = np.array(json.dumps(json.loads(old["header"].item()) | (header or {})))
        arrays = {**old, "header": header, **arrays}
    content = io.BytesIO()
    np.savez(content, **{name: array for name, array in arrays.items() if array is not None})
    return content.getvalue()


def zeros_in_a_zip(_):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("time_s.npy", bytes(file.MAX_UNPACKED_BYTES + 1))
    return content.getvalue()


DAMAGE = {
    "cut off": lambda path: path.read_bytes()[:-100],
    "another kind of file": lambda _: b"",
    "such as a report": lambda _: gzip.compress(b"tar"),
    "unpacks to over 64 MiB": zeros_in_a_zip,
    "its format is 2": lambda path: changed(path, {"format": 2}),
    "hz is '50'": lambda path: changed(path, {"hz": "50"}),
    "out of range": lambda path: changed(path, {"wall_time": float("nan")}),
    "it has no 'actions'": lambda path: changed(path, actions=None),
    r"gyro is float64 of shape \(3,\)": lambda path: changed(path, gyro=np.zeros(3)),
    "allow_pickle": lambda path: changed(path, label=np.array([{}], object)),
    "do not go forward": lambda path: changed(path, time_s=np.load(path)["time_s"][::-1]),
    "over the limit of 40,000": lambda path: changed(path, time_s=np.zeros(40_001)),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_file_that_is_no_recording_is_refused_with_its_cause(short_walk, tmp_path, cause):
    (tmp_path / "bad.npz").write_bytes(DAMAGE[cause](short_walk[1]))
    with pytest.raises(RecordingFault, match=cause):
        load_recording(tmp_path / "bad.npz")


def test_the_oldest_recordings_make_room_and_other_files_stay(short_walk, tmp_path, monkeypatch):
    recording = load_recording(short_walk[1])
    monkeypatch.setattr(file, "FOLDER_BYTES", 3.5 * short_walk[1].stat().st_size)
    (tmp_path / "keep-this.npz").write_text("an owner's")
    (tmp_path / ".000001-fall.npz.x8q2").write_text("half written when the power went")
    (tmp_path / "999998-fall.npz").write_bytes(short_walk[1].read_bytes())
    for _ in range(4):
        save_recording(recording, tmp_path)
    kept = [f"{number}-requested.npz" for number in (1_000_000, 1_000_001, 1_000_002)]
    assert [path.name for path in list_recordings(tmp_path)] == kept
    assert {path.name for path in tmp_path.iterdir()} == {*kept, "keep-this.npz"}


def test_the_manual_describes_every_array_and_header_field(short_walk):
    manual = (CHECKOUT / "docs/recordings.md").read_text()
    with np.load(short_walk[1]) as arrays:
        names = [name for name in arrays.files if not name.startswith("state_after_")]
        names += json.loads(arrays["header"].item())
    assert [name for name in names if f"`{name}`" not in manual] == []

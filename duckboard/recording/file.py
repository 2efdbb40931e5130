"""A recording on disk: a NumPy `.npz` with no pickles, and the capped folder that holds them."""

import contextlib
import io
import json
import math
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from duckboard import robot
from duckboard.errors import Fault
from duckboard.files import MIB, read_regular, write_atomically

FORMAT_VERSION = 1
FOLDER_BYTES = 32 * MIB
MAX_UNPACKED_BYTES = 64 * MIB
MAX_TICKS = 40_000  # the ring holds 31,000 at the highest rate
MAX_ARRAYS = 1000  # a recording has about 50
_HEADER_KINDS: dict[str, type | tuple[type, ...]] = {
    "reason": str,
    "hz": int,
    "wall_time": (int, float),
}
_JOINTS = (robot.JOINT_COUNT,)
# For each array, NumPy's letter for its kind, and the shape of one tick.
TICK_ARRAYS: dict[str, tuple[str, tuple[int, ...]]] = {
    "time_s": ("f", ()),
    "duration_s": ("f", ()),
    "label": ("U", ()),
    "digest": ("U", ()),
    "zeroed": ("b", ()),
    "failed": ("b", ()),
    "gain": ("i", ()),
    "fallen": ("b", ()),
    "volts": ("f", ()),
    "observations": ("f", (robot.OBSERVATION_WIDTH,)),
    "actions": ("f", (robot.ACTION_WIDTH,)),
    "targets": ("f", _JOINTS),
    "positions": ("f", _JOINTS),
    "velocities": ("f", _JOINTS),
    "currents_ma": ("f", _JOINTS),
    "gyro": ("f", (3,)),
    "gravity": ("f", (3,)),
    "quat": ("f", (4,)),
}
# Earlier releases neither write these nor mind them.
OPTIONAL_ARRAYS: dict[str, tuple[str, tuple[int, ...]]] = {"temps_c": ("f", _JOINTS)}
# These have no number, so that no release takes them for the oldest, and deletes them.
EARLY_WALK, LATEST_WALK = KEPT_WALKS = ("early_walk.npz", "latest_walk.npz")
_NAME = re.compile(r"([0-9]+)-[a-z_]+\.npz")


class RecordingFault(Fault):
    code = "recording"


class Recording(Struct, frozen=True):
    header: dict[str, Any]
    ticks: dict[str, NDArray[Any]]
    checkpoints: dict[int, NDArray[np.float32]]
    """The LSTM state that a row left behind, by the row's index."""


def list_recordings(folder: Path) -> list[Path]:
    """Oldest first. They are numbered, since the board's clock is often wrong."""
    numbered = [(number_of(path.name), path) for path in folder.glob("*.npz")]
    return [path for _, path in sorted(each for each in numbered if each[0] is not None)]


def number_of(name: str) -> int | None:
    return int(found[1]) if (found := _NAME.fullmatch(name)) else None


def last_number(folder: Path) -> int:
    return max((number_of(path.name) or 0 for path in folder.glob("*.npz")), default=0)


def encode_recording(recording: Recording) -> bytes:
    header = json.dumps({**recording.header, "format": FORMAT_VERSION})
    states = {f"state_after_{row}": state for row, state in recording.checkpoints.items()}
    arrays: dict[str, Any] = {"header": np.array(header), **recording.ticks, **states}
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    return content.getvalue()


def save_recording(recording: Recording, folder: Path) -> Path:
    path = folder / f"{last_number(folder) + 1:06d}-{recording.header['reason']}.npz"
    keep_recording(recording, path)
    return path


def keep_recording(recording: Recording, path: Path) -> None:
    """One writer at a time. The oldest files then go, until the folder is within its cap."""
    folder, used = path.parent, 0
    for draft in folder.glob(".*.npz.*"):  # left by a power cut
        draft.unlink()
    write_atomically(path, encode_recording(recording))
    spared = dict.fromkeys([path, *(folder / name for name in KEPT_WALKS)])
    for file in spared | dict.fromkeys(reversed(list_recordings(folder))):
        with contextlib.suppress(FileNotFoundError):  # someone is tidying up too
            used += file.stat().st_size
            if used > FOLDER_BYTES and file not in spared:
                file.unlink()


def load_recording(path: Path) -> Recording:
    return parse_recording(read_regular(path, MAX_UNPACKED_BYTES), path)


def parse_recording(content: bytes, path: Path) -> Recording:
    if content.startswith(b"\x1f\x8b"):
        raise RecordingFault(
            "is a gzip archive, such as a report, not a recording",
            expected="a recording's .npz file",
            found="gzip data",
            fix="unpack it with `tar xzf`, and give a file from its recordings folder",
            path=path,
        )
    try:
        _require_bounded(content)
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return _checked({name: arrays[name] for name in arrays.files})
    except Exception as error:  # noqa: BLE001  (zipfile, zlib and NumPy each have their own)
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:200]
        if isinstance(error, zipfile.BadZipFile) or not reason:
            reason = "it is cut off, damaged or another kind of file"
        raise RecordingFault(
            f"is not a recording that this release reads: {reason}",
            expected=f"a duckboard recording of format {FORMAT_VERSION}",
            found=reason,
            fix="copy the file from the robot again; a newer format needs a newer duckboard",
            path=path,
        ) from None


def _require_bounded(content: bytes) -> None:
    if content.count(b"PK\x01\x02") > MAX_ARRAYS:  # zipfile would first list them all
        raise ValueError(f"it has over {MAX_ARRAYS:,} arrays")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
    # With any other method, zipfile unpacks all there is, whatever size the archive claims.
    if {one.compress_type for one in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("it is compressed with another method than deflate")
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES // MIB} MiB")


def _checked(arrays: dict[str, NDArray[Any]]) -> Recording:
    # NumPy would make a broken string of such a character.
    texts = (
        array.astype(array.dtype.newbyteorder("="))
        for array in arrays.values()
        if array.dtype.kind == "U"
    )
    if any((np.frombuffer(text.tobytes(), np.uint32) > sys.maxunicode).any() for text in texts):
        raise ValueError("its text is not Unicode")
    header = json.loads(arrays["header"].item())
    if header["format"] != FORMAT_VERSION:
        raise ValueError(f"its format is {header['format']!r:.20}")
    for key, kinds in _HEADER_KINDS.items():
        if not isinstance(header[key], kinds):
            raise ValueError(f"its header's {key} is {header[key]!r:.20}")
    if not (1 <= header["hz"] <= 1000 and math.isfinite(header["wall_time"])):
        raise ValueError("its header's hz or wall_time is out of range")
    count = len(arrays["time_s"])
    if count > MAX_TICKS:
        raise ValueError(f"it has {count:,} ticks, over the limit of {MAX_TICKS:,}")
    known = TICK_ARRAYS | {name: form for name, form in OPTIONAL_ARRAYS.items() if name in arrays}
    for name, (kind, shape) in known.items():
        if (arrays[name].dtype.kind, arrays[name].shape) != (kind, (count, *shape)):
            raise ValueError(f"{name} is {arrays[name].dtype} of shape {arrays[name].shape}")
        if kind == "f":
            with np.errstate(all="ignore"):  # what float32 cannot hold becomes infinite
                arrays[name] = arrays[name].astype(np.float64 if name == "time_s" else np.float32)
    try:
        "".join([*header, *arrays["label"].tolist(), *arrays["digest"].tolist()]).encode()
    except UnicodeError:
        raise ValueError("its text is not Unicode") from None
    if not (np.abs(arrays["time_s"]) < 1e9).all() or (np.diff(arrays["time_s"]) < 0).any():
        raise ValueError("its times do not go forward")
    checkpoints = {}
    for name, state in arrays.items():
        if name.startswith("state_after_"):
            if state.dtype.kind != "f":
                raise ValueError(f"{name:.40} is {state.dtype}")
            checkpoints[int(name.removeprefix("state_after_"))] = state.astype(np.float32).ravel()
    return Recording(header, {name: arrays[name] for name in known}, checkpoints)

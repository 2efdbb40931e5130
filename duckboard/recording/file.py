"""A recording on disk: a NumPy `.npz` with no pickles, and the capped folder that holds them."""

import io
import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckboard import robot
from duckboard.errors import Fault
from duckboard.files import MIB, read_regular, write_atomically

FORMAT_VERSION = 1
FOLDER_BYTES = 32 * MIB
MAX_UNPACKED_BYTES = 64 * MIB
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
_NAME = re.compile(r"(\d+)-[a-z_]+\.npz")


class RecordingFault(Fault):
    code = "recording"


@dataclass(frozen=True)
class Recording:
    header: dict[str, Any]
    ticks: dict[str, NDArray[Any]]
    checkpoints: dict[int, NDArray[np.float32]]
    """The LSTM state that a row left behind, by the row's index."""


def list_recordings(folder: Path) -> list[Path]:
    """Oldest first. They are numbered, since the board's clock is often wrong."""
    numbered = [(_NAME.fullmatch(path.name), path) for path in folder.glob("*.npz")]
    return [path for _, path in sorted((int(name[1]), path) for name, path in numbered if name)]


def save_recording(recording: Recording, folder: Path) -> Path:
    header = json.dumps({"format": FORMAT_VERSION, **recording.header})
    states = {f"state_after_{row}": state for row, state in recording.checkpoints.items()}
    arrays: dict[str, Any] = {"header": np.array(header), **recording.ticks, **states}
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    older = list_recordings(folder)
    number = int(older[-1].name.partition("-")[0]) + 1 if older else 1
    path = folder / f"{number:06d}-{recording.header['reason']}.npz"
    write_atomically(path, content.getvalue())
    used = path.stat().st_size
    for old in reversed(older):
        used += old.stat().st_size
        if used > FOLDER_BYTES:
            old.unlink()
    return path


def load_recording(path: Path) -> Recording:
    return parse_recording(read_regular(path, MAX_UNPACKED_BYTES), path)


def parse_recording(content: bytes, path: Path) -> Recording:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES // MIB} MiB")
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return _checked({name: arrays[name] for name in arrays.files})
    except Exception as error:  # noqa: BLE001  (zipfile, zlib and NumPy each have their own)
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise RecordingFault(
            f"is not a recording that this release reads: {reason}",
            expected=f"a duckboard recording of format {FORMAT_VERSION}",
            found=reason,
            fix="copy the file from the robot again; a newer format needs a newer duckboard",
            path=path,
        ) from None


def _checked(arrays: dict[str, NDArray[Any]]) -> Recording:
    header = json.loads(arrays["header"].item())
    if header["format"] != FORMAT_VERSION:
        raise ValueError(f"its format is {header['format']!r:.20}")
    count = len(arrays["time_s"])
    for name, (kind, shape) in TICK_ARRAYS.items():
        if (arrays[name].dtype.kind, arrays[name].shape) != (kind, (count, *shape)):
            raise ValueError(f"{name} is {arrays[name].dtype} of shape {arrays[name].shape}")
    checkpoints = {
        int(name.removeprefix("state_after_")): state.astype(np.float32).ravel()
        for name, state in arrays.items()
        if name.startswith("state_after_")
    }
    return Recording(header, {name: arrays[name] for name in TICK_ARRAYS}, checkpoints)

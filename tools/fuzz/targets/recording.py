"""A recording: read, replayed through an LSTM, and exported."""

import contextlib
import functools
import io
import json
import random
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from duckboard.model.file import parse_model
from duckboard.pages.recording import recording_page
from duckboard.policy.network import Network
from duckboard.policy.runtime import open_session
from duckboard.policy.synthetic import synthetic_model
from duckboard.recording.export import to_mcap
from duckboard.recording.file import (
    TICK_ARRAYS,
    Recording,
    RecordingFault,
    encode_recording,
    parse_recording,
)
from duckboard.replay.replay import compare
from duckboard.replay.replay_summary import comparison_json
from tools.fuzz.mutators import Mutator, mutate_value
from tools.fuzz.properties import JSON_WORDS, require_clear

MAX_BYTES = 32_768
WORDS = (*JSON_WORDS, "state_after_", "|O", "<f16", ">f4", "<U0", "True", "(0,)", "(-1,)")
_TYPES = ("f2", "f4", ">f4", "f8", "g", "i1", "i8", "u8", "?", "U3", ">U9", "S3", "c8", "M8[s]")
_ODD_NUMBERS = (0, 1, -1, 1e8, 3e38, 1e300, np.inf, np.nan)
_TICKS = 3


def seeds() -> list[bytes]:
    types = {"f": "f4", "U": "U", "b": "?", "i": "i4"}
    ticks = {name: np.zeros((_TICKS, *shape), types[k]) for name, (k, shape) in TICK_ARRAYS.items()}
    ticks |= {"time_s": np.arange(_TICKS) / 50, "label": np.array(["walk", "walk", "stand"])}
    header = {"reason": "fall", "hz": 50, "wall_time": 1.7e9, "body": "fake"}
    header |= {"robot": "duck", "motors": [{"id": 23, "joint": "left_knee", "wear": {"hot_s": 1}}]}
    header |= {"policies": {"walk": {"path": "/walk.onnx", "digest": "another"}}}
    states = {0: np.zeros(_network().state.size, np.float32)}
    return [
        encode_recording(Recording(header, ticks | {"digest": np.array([digest] * _TICKS)}, states))
        for digest in (_network().digest, "another", "")
    ]


def mutate(mutate_bytes: Mutator, data: bytes, max_size: int, seed: int) -> bytes:
    """Mostly changes one member and packs the archive again, so that its CRC is right."""
    chance, packed = random.Random(seed), io.BytesIO()
    if chance.random() < 0.9:
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                members = {name: archive.read(name) for name in archive.namelist()}
            name, act = chance.choice([*members, "header.npy"]), chance.random()
            if act < 0.05:
                members[mutate_bytes(name.encode(), 40).decode()] = members[name]
            elif act < 0.4:
                members[name] = mutate_bytes(members[name], len(members[name]) + 8)
            else:
                array = _other_array(np.load(io.BytesIO(members[name])), mutate_bytes, chance)
                np.save(content := io.BytesIO(), array)
                members[name] = content.getvalue()
            with zipfile.ZipFile(packed, "w") as archive:
                for name, member in members.items():
                    archive.writestr(zipfile.ZipInfo(name), member)
    return packed.getvalue()[:max_size] or mutate_bytes(data, max_size)


def _other_array(array: Any, mutate_bytes: Mutator, chance: random.Random) -> Any:
    if not array.shape:
        text = mutate_value(mutate_bytes, array.item().encode(), 500, chance.getrandbits(32))
        return np.array(text.decode())
    if chance.random() < 0.6:
        array.flat[chance.randrange(array.size)] = chance.choice(_ODD_NUMBERS)
        return array
    if chance.random() < 0.7:
        return array.astype(chance.choice(_TYPES))
    return chance.choice((array[:0], array[1:], array[::-1], array[None], np.asfortranarray(array)))


def check(data: bytes) -> None:
    try:
        recording = parse_recording(data, Path("fuzzed.npz"))
        count = len(recording.ticks["time_s"])
        for name, (_, shape) in TICK_ARRAYS.items():
            assert recording.ticks[name].shape == (count, *shape)
        assert to_mcap(recording).startswith(b"\x89MCAP")
        assert recording_page("fuzzed.npz", recording).encode().endswith(b"</html>")
        _network().reset()
        summary = comparison_json(compare(_network(), recording))
        assert set(summary["rows"]) <= set(range(count))
        json.dumps(summary, allow_nan=False)
    except RecordingFault as fault:
        require_clear(fault)


@functools.cache
def _network() -> Network:
    model = parse_model(synthetic_model(recurrent=True, hidden=(2,)), Path("lstm.onnx"))
    return Network(model, open_session(model))

"""A recording as CSV or MCAP. MCAP's messages are JSON with schemas, so it needs no ROS."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from duckboard import __version__, robot
from duckboard.errors import InstallationFault
from duckboard.recording.file import Recording

Message = dict[str, Any]
_POLICY_JOINTS = [robot.JOINT_NAMES[joint] for joint in robot.POLICY_JOINTS]
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_LAST_WALL_TIME_S = 2**32  # MCAP's times are unsigned nanoseconds


def to_mcap(recording: Recording) -> bytes:
    try:
        from mcap.writer import Writer
    except ImportError as error:
        raise InstallationFault(
            "the MCAP export needs the mcap package",
            expected="duckboard with its extra `mcap`",
            found=str(error),
            fix='export on a workstation, after `pip install ".[mcap]"` in the checkout',
        ) from None
    content = io.BytesIO()
    writer = Writer(content)
    writer.start(library=f"duckboard {__version__}")
    header = recording.header
    writer.add_metadata("duckboard", {key: json.dumps(value) for key, value in header.items()})
    times = recording.ticks["time_s"].tolist()
    channels: dict[str, int] = {}
    for row, time_s in enumerate(times):
        # The last tick is put at the wall time of saving.
        start_s = min(max(header["wall_time"] - (times[-1] - times[0]), 0), _LAST_WALL_TIME_S)
        stamp = round(start_s * 1e9) + round((time_s - times[0]) * 1e9)
        for topic, message in _messages(recording, row).items():
            if topic not in channels:
                schema = json.dumps(_schema(message)).encode()
                schema_id = writer.register_schema(f"duckboard.{topic}", "jsonschema", schema)
                channels[topic] = writer.register_channel(f"/{topic}", "json", schema_id)
            data = json.dumps(_finite(message), separators=(",", ":")).encode()
            writer.add_message(channels[topic], stamp, data, stamp, row)
    writer.finish()  # type: ignore[no-untyped-call]
    return content.getvalue()


def to_csv(recording: Recording) -> bytes:
    """A row for each tick, and a column for each field of the MCAP's topics."""
    times = recording.ticks["time_s"].tolist()
    rows = [
        {"time_s": round(time_s - times[0], 6), **dict(_cells(_messages(recording, row)))}
        for row, time_s in enumerate(times)
    ]
    content = io.StringIO()
    writer = csv.DictWriter(content, list(max(rows, key=len, default=["time_s"])))
    writer.writeheader()
    writer.writerows(rows)
    return content.getvalue().encode()


def _cells(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _cells(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, str):
        # A spreadsheet would run a skill's name as a formula.
        yield name, f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    elif isinstance(value, float):
        yield name, f"{value:.9g}" if math.isfinite(value) else ""
    else:
        yield name, int(value) if isinstance(value, bool) else value


def _messages(recording: Recording, row: int) -> dict[str, Message]:
    tick = {name: values[row].tolist() for name, values in recording.ticks.items()}
    period_s = tick["time_s"] - recording.ticks["time_s"][row - 1].item() if row else math.nan
    columns = {
        "position": tick["positions"],
        "target": tick["targets"],
        "velocity": tick["velocities"],
        "current_ma": tick["currents_ma"],
    }
    messages: dict[str, Message] = {
        "tick": {
            "period_ms": 1000 * period_s,
            "duration_ms": 1000 * tick["duration_s"],
            **{name: tick[name] for name in ("label", "gain", "fallen", "volts")},
        },
        "joints": {
            joint: {name: values[index] for name, values in columns.items()}
            for index, joint in enumerate(robot.JOINT_NAMES)
        },
        "imu": {
            "gyro": _named("xyz", tick["gyro"]),
            "gravity": _named("xyz", tick["gravity"]),
            "quat": _named("wxyz", tick["quat"]),
        },
    }
    if tick["digest"]:
        actions = np.full(robot.ACTION_WIDTH, np.nan) if tick["failed"] else tick["actions"]
        messages["policy"] = {
            **{name: tick[name] for name in ("digest", "zeroed", "failed")},
            "actions": _named(_POLICY_JOINTS, actions),
            "observation": {
                block.replace(" ", "_"): tick["observations"][span]
                for block, span in robot.OBSERVATION_BLOCKS.items()
            },
        }
    return messages


def _named(names: Iterable[str], values: Iterable[float]) -> Message:
    return dict(zip(names, map(float, values), strict=True))


def _schema(value: object) -> Message:
    if isinstance(value, dict):
        return {"type": "object", "properties": {key: _schema(value[key]) for key in value}}
    if isinstance(value, list):
        return {"type": "array", "items": {"type": "number"}}
    return {"type": _JSON_TYPES[type(value)]}


def _finite(message: Message) -> Message:
    """JSON has no NaN, so a field that holds one is left out, and a plot shows a gap."""
    kept = {}
    for key, value in message.items():
        numbers = value if isinstance(value, list) else [value] if isinstance(value, float) else []
        if all(map(math.isfinite, numbers)):
            kept[key] = _finite(value) if isinstance(value, dict) else value
    return kept

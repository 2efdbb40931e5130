"""A trace for `rehearse`: `[{"obs": [61 numbers], "reset": false}, ...]`."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from duckboard.files import MIB, read_regular
from duckboard.model.errors import TraceFault
from duckboard.policy.network import Floats
from duckboard.robot import OBSERVATION_WIDTH

MAX_TRACE_BYTES = 32 * MIB
MAX_STEPS = 30_000  # ten minutes at 50 Hz
_MAX_CONTAINERS = 20 * MAX_STEPS  # parsed, each takes some 25 times its text
_MAX_VALUES = 128 * MAX_STEPS  # a step may carry other keys, such as its actions
_FORMAT = f'[{{"obs": [{OBSERVATION_WIDTH} numbers], "reset": false}}, ...]'


class Step(NamedTuple):
    observation: Floats
    reset: bool = False  # zero the state before this step
    state: Floats | None = None  # or set it to this


def read_trace(path: Path) -> list[Step]:
    return parse_trace(read_regular(path, MAX_TRACE_BYTES), path)


def parse_trace(content: bytes, path: Path) -> list[Step]:
    def fault(message: str, found: str, fix: str = "write the trace in that form") -> TraceFault:
        return TraceFault(message, expected=_FORMAT, found=found, fix=fix, path=path)

    too_long = f"is over the limit of {MAX_STEPS:,} steps"
    if (containers := content.count(b"[") + content.count(b"{")) > _MAX_CONTAINERS:
        raise fault(too_long, f"{containers:,} lists and objects", "split it")
    if (commas := content.count(b",")) > _MAX_VALUES:
        raise fault(too_long, f"{commas + 1:,} values", "split it")
    try:
        entries = json.loads(content, parse_int=float)
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and _is_json(error.doc[: error.pos]):
            fix = "make one list of it; `jq -s . FILE` does that for JSON Lines"
            raise fault("holds several JSON values, expected one list", str(error), fix) from None
        raise fault(f"is not valid JSON: {error}", str(error)) from None
    if not isinstance(entries, list) or not entries:
        raise fault("is not a list of one or more steps", _describe(entries))
    if len(entries) > MAX_STEPS:
        raise fault(too_long, f"{len(entries):,} steps", "split it")
    steps = []
    with np.errstate(over="ignore"):  # the network names the block of what overflows
        for index, entry in enumerate(entries):
            try:
                steps.append(_step(entry))
            except ValueError as error:
                raise fault(f"step {index}: {error}", _describe(entry)) from None
    return steps


def _is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        return False
    return True


def _step(entry: object) -> Step:
    fields = {key.lower(): entry[key] for key in entry} if isinstance(entry, dict) else {}
    values, reset = fields.get("obs"), fields.get("reset")
    if not isinstance(values, list):
        raise ValueError("it has no list named obs")
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]  # a batch of one, as a tensor's tolist() gives it
    if len(values) != OBSERVATION_WIDTH:
        raise ValueError(f"observation width is {len(values)}, expected {OBSERVATION_WIDTH}")
    for index, value in enumerate(values):
        if not isinstance(value, float):
            raise ValueError(f"obs[{index}] is {_describe(value)}, expected a number")
    if reset not in (None, False, True):
        raise ValueError(f"reset is {_describe(reset)}, expected true or false")
    return Step(np.array(values, np.float32), bool(reset))


def _describe(value: object) -> str:
    if isinstance(value, dict):
        return f"an object with the keys {list(value)[:8]!s:.100}"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    return json.dumps(value)[:60]

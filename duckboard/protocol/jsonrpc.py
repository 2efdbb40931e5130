"""JSON-RPC 2.0, one object a line, as robotd speaks it."""

import json
from typing import Any

import msgspec

API_VERSION = 68
MODEL_API = 2
MAX_LINE_BYTES = 65_536

PARSE_ERROR = -32700
LINE_TOO_LONG = -32600
UNKNOWN_METHOD = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
TOO_MANY_CONNECTIONS = -32000

Json = dict[str, Any]
_encode = json.JSONEncoder(
    separators=(",", ":"), allow_nan=False, default=lambda message: message.to_json()
).encode


def encode(**members: object) -> bytes:
    return _encode({"jsonrpc": "2.0", **members}).encode() + b"\n"


def encode_state(state: msgspec.Struct) -> bytes:
    """JSON has no NaN. Like robotd, this sends null for a sensor that gave one."""
    frame = {"jsonrpc": "2.0", "method": "robot.state", "params": state}
    return msgspec.json.encode(frame, enc_hook=plain_number) + b"\n"


def plain_number(number: Any) -> object:
    """msgspec does not know numpy's numbers."""
    return number.item()

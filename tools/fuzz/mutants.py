"""Damaged copies of a trained policy. Most damage goes to the graph: weights are only data."""

import math
import random
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from msgspec import Struct

from duckboard.model.file import read_model

_NUMBERS = (0, 1, 2, 3, 7, 9, 11, 14, 16, 61, 255, 2**16, 2**20, 2**31 - 1, -1, -2, -(2**31))
_WIDE_NUMBERS = (2**32, 2**40, 2**63 - 1, -(2**63))
_FLOATS = (0.0, -1.0, 1e-45, 3e38, math.inf, -math.inf, math.nan)
_TEXTS = ("", "obs", "actions", "h_in", "../x", "\0", "\x1b[2J", "é" * 5000, "com.microsoft")
_OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas()})
_WEIGHTS_FROM_BYTES = 256


class Original(Struct, frozen=True):
    name: str
    content: bytes
    side_files: dict[str, bytes]
    header_offsets: list[int]
    """Of every byte that is no weight."""

    @classmethod
    def read(cls, path: Path) -> "Original":
        side_files = {
            name: (path.parent / name).read_bytes() for name in read_model(path).side_files
        }
        content, offsets, at = path.read_bytes(), list[int](), 0
        for message in _messages(onnx.ModelProto.FromString(content)):
            weights = getattr(message, "raw_data", b"")
            if len(weights) > _WEIGHTS_FROM_BYTES and (start := content.find(weights, at)) >= 0:
                offsets += range(at, start)
                at = start + len(weights)
        return cls(path.name, content, side_files, [*offsets, *range(at, len(content))])


def mutant(original: Original, chance: random.Random) -> tuple[str, dict[str, bytes]]:
    """The kind of damage, and the files by name."""
    files = {original.name: original.content, **original.side_files}
    kind = chance.choices(("graph", "header bytes", "file", "weights"), (55, 30, 10, 5))[0]
    if kind == "file":
        name = chance.choice(list(files))
        files[name] = _damage_file(files[name], chance)
    elif kind == "header bytes":
        content = bytearray(original.content)
        for at in chance.choices(original.header_offsets, k=chance.choice((1, 1, 2, 8))):
            content[at] ^= chance.choice((1 << chance.randrange(8), chance.randrange(1, 256)))
        files[original.name] = bytes(content)
    elif kind == "weights":
        name = chance.choice(list(files))
        content = bytearray(files[name])
        at = chance.randrange(len(content))
        run = struct.pack("<f", chance.choice(_FLOATS)) * chance.choice((1, 16))
        content[at : at + len(run)] = run
        files[name] = bytes(content)
    else:
        model = onnx.ModelProto.FromString(original.content)
        for _ in range(chance.choice((1, 1, 2, 4))):
            _damage_graph(model, chance)
        files[original.name] = model.SerializeToString()
    return kind, files


def _damage_file(content: bytes, chance: random.Random) -> bytes:
    """What a copy that went wrong leaves."""
    cut, lost = chance.randrange(len(content)), chance.choice((1, 512, 4096))
    return chance.choice(
        (
            content[:cut],
            content[cut:],
            content[:cut].ljust(len(content), b"\0"),
            content[:cut] + content[cut + lost :],
            content + content[:cut],
            content.replace(b"\n", b"\r\n"),
            content * 2,
        )
    )


def _damage_graph(model: onnx.ModelProto, chance: random.Random) -> None:
    """Drop, repeat, move or change one value, in a message of any kind."""
    by_kind: dict[str, list[Any]] = {}
    for each in _messages(model):
        if each.ListFields():
            by_kind.setdefault(each.DESCRIPTOR.name, []).append(each)
    kinds = [*by_kind, *["NodeProto"] * 4 * ("NodeProto" in by_kind)]
    message = chance.choice(by_kind[chance.choice(kinds)])
    field, value = chance.choice(message.ListFields())
    if field.is_repeated:
        index, act = chance.randrange(len(value)), chance.random()
        if act < 0.2:
            del value[index]
        elif act < 0.4:
            value.append(value[index])
        elif act < 0.5 or field.message_type:
            value.append(value.pop(index))
        else:
            value[index] = _other_value(field, value[index], model, chance)
    elif field.message_type or chance.random() < 0.1:
        message.ClearField(field.name)
    else:
        setattr(message, field.name, _other_value(field, value, model, chance))


def _other_value(field: Any, old: Any, model: onnx.ModelProto, chance: random.Random) -> object:
    if field.enum_type:
        return chance.choice(field.enum_type.values).number
    if field.name == "op_type":
        return chance.choice(_OPERATORS)
    if isinstance(old, str):
        wires = [name for node in model.graph.node for name in (*node.input, *node.output)]
        return chance.choice(wires if wires and chance.random() < 0.6 else _TEXTS)
    if isinstance(old, bytes):
        number = struct.pack("<q", chance.choice(_NUMBERS + _WIDE_NUMBERS))
        return chance.choice((old[:-1], old * 2, bytes(len(old)), number + old[8:]))
    if isinstance(old, float):
        return chance.choice(_FLOATS)
    wide = _WIDE_NUMBERS if field.type == field.TYPE_INT64 else ()
    return chance.choice((*_NUMBERS, *wide, old ^ 1))


def _messages(message: Any) -> Iterator[Any]:
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                yield from _messages(child)

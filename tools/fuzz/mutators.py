"""Mutations that keep an input well formed, so that it reaches the checks behind the syntax."""

import random
import re
from collections.abc import Callable

from duckboard.model.protobuf import Malformed, Reader, TooComplex, encode

# libFuzzer's own: from bytes and a largest size to other bytes.
Mutator = Callable[[bytes, int], bytes]
_SCALAR = re.compile(rb'(?<=[:=,[]) ?("[^"]*"(?!:)|-?[0-9][0-9.e+-]*|true|false|null)')
_ODD_VALUES = (
    *(
        "0",
        "-1",
        "-0.0",
        "1e-320",
        "0.01",
        "1",
        "1.5",
        "11",
        "1001",
        "3601",
        "1e39",
        "1e999",
        "9" * 400,
    ),
    *("true", "null", "NaN", "nan", "-inf", "[]", "{}", "[1, 2, 3]", '[0, "a", 0]', "[[[]]]"),
    *('""', '" "', '"NONE"', '".."', '"a/b"', r'"\u0000"', r'"a\u001b[2J"', r'"\ud800"', '"İ"'),
)


def mutate_value(mutate_bytes: Mutator, data: bytes, max_size: int, seed: int) -> bytes:
    """Half of the time, gives one key of a JSON or TOML text another value."""
    chance, values = random.Random(seed), list(_SCALAR.finditer(data))
    if not values or chance.random() < 0.5:
        return mutate_bytes(data, max_size)
    old = chance.choice(values)
    new = chance.choice(_ODD_VALUES).encode() if chance.random() < 0.7 else chance.choice(values)[1]
    return (data[: old.start(1)] + new + data[old.end(1) :])[:max_size]


def mutate_field(mutate_bytes: Mutator, data: bytes, max_size: int, seed: int) -> bytes:
    """Changes one field deep inside a protobuf message, and the lengths around it."""
    chance = random.Random(seed)

    def descend(message: bytes) -> bytes:
        try:
            inner = [f for f in Reader(message).fields(slice(0, len(message))) if f.payload]
        except (Malformed, TooComplex):
            inner = []
        if not inner or chance.random() < 0.2:
            return mutate_bytes(message, len(message) + 300)
        field = chance.choice(inner)
        assert field.payload
        new = encode((field.number, descend(message[field.payload])))
        return message[: field.start] + new + message[field.end :]

    return descend(data)[:max_size]

"""Mutates one field deep inside a protobuf message, and keeps the lengths around it right."""

import random
from collections.abc import Callable

from duckboard.policy.protobuf import Malformed, Reader, TooComplex, encode

# libFuzzer's own: from bytes and a largest size to other bytes.
Mutator = Callable[[bytes, int], bytes]


def mutate_within(mutate_bytes: Mutator, data: bytes, max_size: int, seed: int) -> bytes:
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

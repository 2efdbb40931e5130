"""Protobuf's wire format, with a bound on the work that a file can ask for.

The protobuf library has no such bound: 64 MiB of empty messages would become gigabytes.
"""

from collections.abc import Iterator
from typing import NamedTuple

MAX_FIELDS = 200_000  # a trained policy has a few hundred
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_MAX_FIELD_NUMBER = (1 << 29) - 1


class Malformed(Exception):
    def __init__(self, offset: int, needs_bytes: int | None = None) -> None:
        self.offset = offset
        self.needs_bytes = needs_bytes  # set where the data ends too soon


class TooComplex(Exception):
    pass


class Field(NamedTuple):
    number: int
    start: int
    end: int
    integer: int | None = None
    payload: slice | None = None


class Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._fields_left = MAX_FIELDS

    def fields(self, message: slice) -> Iterator[Field]:
        at, end = message.start, message.stop
        while at < end:
            self._fields_left -= 1
            if self._fields_left < 0:
                raise TooComplex(f"more than {MAX_FIELDS:,} protobuf fields")
            start, integer, payload = at, None, None
            tag, at = self._varint(at, end)
            number, kind = tag >> 3, tag & 7
            if not 0 < number <= _MAX_FIELD_NUMBER:
                raise Malformed(start)
            if kind == _VARINT:
                integer, at = self._varint(at, end)
            elif kind == _SIZED:
                size, at = self._varint(at, end)
                payload = slice(at, at + size)
                at += size
            elif kind in _FIXED_SIZES:
                at += _FIXED_SIZES[kind]
            else:
                raise Malformed(start)
            if at > end:
                raise Malformed(start, at if end == len(self._data) else None)
            yield Field(number, start, at, integer, payload)

    def text(self, payload: slice | None, limit: int = 4096) -> str:
        if payload is None:
            return ""
        end = min(payload.stop, payload.start + limit)
        return self._data[payload.start : end].decode(errors="replace")

    def _varint(self, start: int, end: int) -> tuple[int, int]:
        value = 0
        for index, byte in enumerate(self._data[start : min(start + 10, end)]):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, start + index + 1
        raise Malformed(start, end + 1 if start + 10 > end == len(self._data) else None)


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def sized_prefix(number: int, size: int) -> bytes:
    return varint(number << 3 | _SIZED) + varint(size)


def encode(*fields: tuple[int, int | str | bytes]) -> bytes:
    """A message, from (field number, value) pairs."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [varint(number << 3 | _VARINT), varint(value)]
        else:
            payload = value.encode() if isinstance(value, str) else value
            parts += [sized_prefix(number, len(payload)), payload]
    return b"".join(parts)

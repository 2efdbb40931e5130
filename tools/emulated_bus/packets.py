"""Dynamixel protocol 2.0, as bytes."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

HEADER = b"\xff\xff\xfd\x00"
BROADCAST = 0xFE
ALERT = 0x80

_STATUS = 0x55
_PREFIX = struct.Struct("<4sBH")
_MAX_LENGTH = 1024
_LIKE_A_HEADER = HEADER[:3]
_STUFFED = _LIKE_A_HEADER + b"\xfd"


class Instruction(IntEnum):
    PING = 0x01
    READ = 0x02
    WRITE = 0x03
    REBOOT = 0x08
    SYNC_READ = 0x82
    SYNC_WRITE = 0x83
    FAST_SYNC_READ = 0x8A


class Error(IntEnum):
    NONE = 0
    RESULT_FAIL = 1
    INSTRUCTION = 2
    DATA_RANGE = 4
    DATA_LENGTH = 5
    DATA_LIMIT = 6
    ACCESS = 7


@dataclass(frozen=True)
class Packet:
    device_id: int
    instruction: int
    params: bytes

    @property
    def size(self) -> int:
        """On the wire, with its instruction and checksum, and before stuffing."""
        return _PREFIX.size + 3 + len(self.params)


def _crc_of_byte(byte: int) -> int:
    value = byte << 8
    for _ in range(8):
        value = (value << 1 ^ (0x8005 if value & 0x8000 else 0)) & 0xFFFF
    return value


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def crc(data: bytes | bytearray, value: int = 0) -> int:
    for byte in data:
        value = (value << 8 & 0xFFFF) ^ _CRC_TABLE[value >> 8 ^ byte]
    return value


def take_requests(received: bytearray) -> Iterator[Packet]:
    """Consume each whole packet. Noise and bad checksums are dropped, and a beginning is left."""
    while (start := received.find(HEADER)) >= 0:
        del received[:start]
        if len(received) < _PREFIX.size:
            return
        _, device_id, length = _PREFIX.unpack_from(received)
        end = _PREFIX.size + length
        # Stuffing keeps a header out of any packet, so one in here means this was cut short.
        if not 3 <= length <= _MAX_LENGTH or received.find(HEADER, 1, end - 2) > 0:
            del received[:1]
        elif len(received) < end:
            return
        elif crc(received[: end - 2]) != int.from_bytes(received[end - 2 : end], "little"):
            del received[:1]
        else:
            body = bytes(received[_PREFIX.size : end - 2]).replace(_STUFFED, _LIKE_A_HEADER)
            del received[:end]
            yield Packet(device_id, body[0], body[1:])
    del received[: -len(HEADER)]


def status(device_id: int, error: int, data: bytes = b"") -> bytes:
    body = (bytes([_STATUS, error]) + data).replace(_LIKE_A_HEADER, _STUFFED)
    packet = _PREFIX.pack(HEADER, device_id, len(body) + 2) + body
    return packet + crc(packet).to_bytes(2, "little")


def fast_status(answers: list[tuple[int, int, bytes]], asked: int, size: int) -> list[bytes]:
    """Each device's part of the one reply to a fast sync read: unstuffed, with the CRC so far."""
    parts, value = [], 0
    prefix = _PREFIX.pack(HEADER, BROADCAST, 1 + asked * (size + 4)) + bytes([_STATUS])
    for device_id, error, data in answers:
        part = prefix + bytes([error, device_id]) + data
        value = crc(part, value)
        checksum = value.to_bytes(2, "little")
        value = crc(checksum, value)
        parts.append(part + checksum)
        prefix = b""
    return parts

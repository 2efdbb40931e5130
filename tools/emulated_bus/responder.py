"""What the devices say to each request, and the ways in which that can be spoiled."""

import math
import random
import struct
from collections import deque
from dataclasses import dataclass
from enum import StrEnum

from tools.emulated_bus import packets
from tools.emulated_bus.devices import Device
from tools.emulated_bus.duck import Duck
from tools.emulated_bus.packets import BROADCAST, Error, Instruction, Packet
from tools.emulated_bus.registers import REGISTERS

_SPAN = struct.Struct("<HH")  # address, size
_MOTION = range(124, 136)


class Spoil(StrEnum):
    CHECKSUM = "checksum"
    PARTIAL = "partial"
    LATE = "late"


@dataclass
class SpoiledReads:
    """The next `times` sync reads go wrong at `device_id`."""

    how: Spoil
    device_id: int
    times: float = math.inf


@dataclass(frozen=True)
class Written:
    device_id: int
    address: int
    data: bytes


class Responder:
    def __init__(self, duck: Duck) -> None:
        self.duck = duck
        self.spoiled: SpoiledReads | None = None
        self.requests: deque[Packet] = deque(maxlen=10_000)
        self.writes: deque[Written] = deque(maxlen=100_000)
        self.return_delay_s = 0.0
        """How long the devices waited, in all, before their parts of the last answer."""
        self._held_back = b""
        self._chance = random.Random(0)

    def answer(self, request: Packet, baud: int) -> bytes:
        self.requests.append(request)
        self.return_delay_s = 0.0
        listeners: dict[int, list[Device]] = {}
        for device in self.duck.devices.values():
            if device.hears(baud) and not (device.loss and self._chance.random() < device.loss):
                listeners.setdefault(device["id"], []).append(device)
        if request.instruction == Instruction.SYNC_WRITE:
            self._sync_write(request.params, listeners)
            return b""
        # A late reply comes at the worst moment: when the host has begun to wait for the next.
        late, self._held_back = self._held_back, b""
        if request.instruction in (Instruction.SYNC_READ, Instruction.FAST_SYNC_READ):
            return late + self._sync_read(request, listeners)
        ids = sorted(listeners) if request.device_id == BROADCAST else [request.device_id]
        replies = [
            _collide([self._obey(device, request) for device in listeners.get(device_id, [])])
            for device_id in ids
        ]
        unanswered = request.device_id == BROADCAST and request.instruction != Instruction.PING
        return late if unanswered else late + b"".join(replies)

    def _obey(self, device: Device, request: Packet) -> bytes:
        device_id, params = device["id"], request.params
        error, data = int(Error.NONE), b""
        if request.instruction == Instruction.PING:
            data = struct.pack("<HB", device["model"], device["firmware"])
        elif request.instruction == Instruction.READ and len(params) == _SPAN.size:
            self._before_read(*_SPAN.unpack(params))
            error, data = device.read(*_SPAN.unpack(params))
        elif request.instruction == Instruction.WRITE and len(params) > 2:
            address = int.from_bytes(params[:2], "little")
            error = self._write(device, address, params[2:])
            self._after_write(address)
        elif request.instruction == Instruction.REBOOT:
            device.restart()
            self.duck.move()
        else:
            error = Error.INSTRUCTION
        self._wait_for([device])
        reply = packets.status(device_id, error | device.alert, data)
        return _with_bad_checksum(reply) if self._garbles(device) else reply

    def _garbles(self, device: Device) -> bool:
        return bool(device.garbling) and self._chance.random() < device.garbling

    def _write(self, device: Device, address: int, data: bytes) -> Error:
        self.writes.append(Written(device["id"], address, data))
        return device.write(address, data)

    def _after_write(self, address: int) -> None:
        self.duck.move(goals_written=address == REGISTERS["goal"].address)

    def _before_read(self, address: int, size: int) -> None:
        if address < _MOTION.stop and address + size > _MOTION.start:
            self.duck.imu.jitter()
            self.duck.sense()

    def _wait_for(self, devices: list[Device]) -> None:
        self.return_delay_s += sum(2e-6 * device["return_delay"] for device in devices)

    def _sync_write(self, params: bytes, listeners: dict[int, list[Device]]) -> None:
        if len(params) < _SPAN.size:
            return
        address, size = _SPAN.unpack_from(params)
        for start in range(_SPAN.size, len(params) - size, size + 1):
            for device in listeners.get(params[start], []):
                self._write(device, address, params[start + 1 : start + 1 + size])
        self._after_write(address)

    def _sync_read(self, request: Packet, listeners: dict[int, list[Device]]) -> bytes:
        if len(request.params) < _SPAN.size:
            return b""
        address, size = _SPAN.unpack_from(request.params)
        ids = list(request.params[_SPAN.size :])
        fast = request.instruction == Instruction.FAST_SYNC_READ
        self._before_read(address, size)
        answers = []
        for device_id in ids:  # each waits for the one before it, so silence ends the reply
            devices = listeners.get(device_id)
            if not devices or (fast and not devices[0].has_fast_sync_read):
                break
            error, data = devices[0].read(address, size)
            if fast and len(data) != size:
                break
            answers.append((device_id, error, data))
        self._wait_for([listeners[answer[0]][0] for answer in answers[: 1 if fast else None]])
        if fast:
            parts = packets.fast_status(answers, len(ids), size) if answers else []
        else:
            parts = [packets.status(*answer) for answer in answers]
        for index, device_id in enumerate(ids[: len(parts)]):
            if len(listeners[device_id]) > 1 or self._garbles(listeners[device_id][0]):
                parts[index] = _with_bad_checksum(parts[index])
        return self._spoil(ids[: len(parts)], parts)

    def _spoil(self, ids: list[int], parts: list[bytes]) -> bytes:
        spoiled = self.spoiled
        if spoiled and spoiled.times > 0 and spoiled.device_id in ids:
            spoiled.times -= 1
            index = ids.index(spoiled.device_id)
            if spoiled.how is Spoil.CHECKSUM:
                parts[index] = _with_bad_checksum(parts[index])
            elif spoiled.how is Spoil.PARTIAL:
                parts[index:] = [parts[index][:-3]]
            else:
                self._held_back = b"".join(parts[index:])
                del parts[index:]
        return b"".join(parts)


def _with_bad_checksum(packet: bytes) -> bytes:
    return packet[:-1] + bytes([packet[-1] ^ 0xFF])


def _collide(replies: list[bytes]) -> bytes:
    """Devices that share an id talk over each other."""
    return _with_bad_checksum(replies[0]) if len(replies) > 1 else b"".join(replies)

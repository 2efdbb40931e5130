"""A simulated duck, reached over TCP with one JSON object a line."""

import json
import socket
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO, TypeVar

import numpy as np

from duckboard import robot
from duckboard.bodies.body import BodyFault, Floats, Sample, Vitals, WrongSetting

PROTOCOL = 1
TIMEOUT_S = 0.2
MAX_REPLY_BYTES = 1 << 16

Reply = dict[str, Any]
Parsed = TypeVar("Parsed")


class SimBody:
    """Any error drops the link, so that a late reply is never taken for the next one."""

    kind = "sim"
    real = False
    pseudo_terminal = False
    bus_status = None

    def __init__(self, host: str, port: int, timeout_s: float = TIMEOUT_S) -> None:
        self._address = host, port
        self._timeout_s = timeout_s
        self._link: tuple[socket.socket, BinaryIO] | None = None

    def connect(self) -> tuple[WrongSetting, ...]:
        self.close()
        try:
            link = socket.create_connection(self._address, self._timeout_s)
        except (OSError, ValueError) as error:
            raise self._fault("does not answer", error) from error
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link = link, link.makefile("rb")
        self._ask({"op": "hello", "protocol": PROTOCOL, "joints": robot.JOINT_COUNT}, _check_hello)
        return ()

    def read(self, sample: Sample) -> None:
        sample.values[:], sample.has_currents = self._ask({"op": "read"}, _parse_sample)
        sample.imu_ready = True

    def read_vitals(self) -> Vitals:
        return self._ask({"op": "slow"}, _parse_vitals)

    def write(self, targets: Floats) -> None:
        self._ask({"op": "write", "targets": targets.tolist()}, dict)

    def set_gain(self, gain: int) -> None:
        self._ask({"op": "gain", "kp": int(gain)}, dict)

    def set_torque(self, on: bool) -> None:
        self._ask({"op": "torque", "on": bool(on)}, dict)

    def reboot(self, servo_ids: Sequence[int]) -> None:
        """A simulated servo latches no error and forgets no setting."""

    def close(self) -> None:
        for end in self._link or ():
            end.close()
        self._link = None

    def _ask(self, request: Reply, parse: Callable[[Reply], Parsed]) -> Parsed:
        if self._link is None:
            raise self._fault("is not connected", "no link")
        link, replies = self._link
        try:
            link.sendall(json.dumps(request).encode() + b"\n")
            return parse(_decode(replies.readline(MAX_REPLY_BYTES)))
        except OSError as error:
            self.close()
            raise self._fault("does not answer", error) from error
        except (ValueError, RecursionError) as error:
            self.close()
            raise self._fault(f"answered `{request['op']}` wrongly", error) from error

    def _fault(self, what: str, found: object) -> BodyFault:
        host, port = self._address
        return BodyFault(
            f"the simulator at {host}:{port} {what}: {found}",
            expected=f"a reply in protocol {PROTOCOL} within {self._timeout_s * 1000:.0f} ms",
            found=str(found),
            fix="start the simulator, or correct --body; it serves one client at a time",
        )


def _decode(line: bytes) -> Reply:
    if not line.endswith(b"\n"):
        if len(line) < MAX_REPLY_BYTES:
            raise ConnectionError("it closed the link")
        raise ValueError(f"a reply longer than {MAX_REPLY_BYTES} bytes")
    reply = json.loads(line)
    if not isinstance(reply, dict):
        raise ValueError("the reply is not a JSON object")
    if "error" in reply:
        raise ValueError(str(reply["error"])[:200])
    return reply


def _numbers(holder: object, key: str, shape: tuple[int, ...]) -> Floats:
    values = np.array(holder.get(key) if isinstance(holder, dict) else None)
    if values.shape != shape or values.dtype.kind not in "if" or not np.isfinite(values).all():
        wanted = f"{shape[0]} finite numbers" if shape else "a finite number"
        raise ValueError(f"`{key}` is not {wanted}")
    return values.astype(np.float64, copy=False)


def _check_hello(reply: Reply) -> None:
    if reply.get("protocol") != PROTOCOL:
        raise ValueError(f"it speaks protocol {reply.get('protocol')!r:.40}")


def _parse_sample(reply: Reply) -> tuple[Floats, bool]:
    joints = (robot.JOINT_COUNT,)
    has_currents = reply.get("currents_ma") is not None
    imu = reply.get("imu")
    parts = (
        _numbers(reply, "positions", joints),
        _numbers(reply, "velocities", joints),
        _numbers(reply, "currents_ma", joints) if has_currents else np.zeros(joints),
        _numbers(imu, "gyro", (3,)),
        _numbers(imu, "gravity", (3,)),
        _numbers(imu, "quat", (4,)),
    )
    return np.concatenate(parts), has_currents


def _parse_vitals(reply: Reply) -> Vitals:
    volts = float(_numbers(reply, "volts", ()))
    temps_c = _numbers(reply, "temps_c", (robot.JOINT_COUNT,))
    return Vitals(volts if volts > 0 else None, tuple(temps_c.tolist()))

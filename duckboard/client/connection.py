"""One blocking JSON-RPC connection to either daemon: our agent, or the stock robotd."""

import contextlib
import json
import socket
import struct
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

from duckboard.client.errors import CallFailed, DaemonUnreachable, UnknownMethod, unreachable
from duckboard.protocol import jsonrpc
from duckboard.protocol.jsonrpc import Json

if TYPE_CHECKING:
    from duckboard.client.ssh import Tunnel

_MAX_ANSWER_BYTES = 4 << 20
_FRAMES_KEPT = 256  # of those that arrive during a call


class Connection:
    def __init__(self, path: Path, timeout_s: float = 5.0, tunnel: "Tunnel | None" = None) -> None:
        self.path, self._tunnel = path, tunnel
        self._last_id = 0
        self._unread = bytearray()
        self._frames: deque[Json] = deque(maxlen=_FRAMES_KEPT)
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(timeout_s)
        try:
            self._socket.connect(str(tunnel.entrance if tunnel else path))
        except OSError as error:
            self._socket.close()
            raise self._unreachable(error) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def peer_pid(self) -> int | None:
        """From the kernel, since robotd does not tell. None across a container's border."""
        if sys.platform != "linux" or self._tunnel:
            return None
        peer = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        return struct.unpack("3i", peer)[0] or None

    def call(self, method: str, /, **params: object) -> Json:
        self._last_id += 1
        try:
            # A daemon that is full says so and hangs up. Its words are still there to be read.
            with contextlib.suppress(BrokenPipeError):
                self._socket.sendall(jsonrpc.encode(id=self._last_id, method=method, params=params))
        except OSError as error:
            raise self._unreachable(error) from None
        answer = self._receive()
        while "method" in answer or answer.get("id") not in (self._last_id, None):
            answer = self._receive()
        match answer:
            case {"result": dict(result)}:
                return result
            case {
                "error": {
                    "message": str(message),
                    "data": {"expected": str(expected), "found": str(found), "fix": str(fix)},
                }
            }:
                raise CallFailed(message, expected=expected, found=found, fix=fix)
            case {"error": {"code": code, "message": message}}:
                kind = UnknownMethod if code == jsonrpc.UNKNOWN_METHOD else CallFailed
            case _:
                kind, message = CallFailed, str(answer)[:200]
        raise kind(
            f"{method} failed: {message}",
            expected=f"an answer of API {jsonrpc.API_VERSION}",
            found=str(message),
            fix="run `duckboard status` to see which daemon this is",
            path=self.path,
        )

    def notify(self, method: str, /, **params: object) -> None:
        try:
            self._socket.sendall(jsonrpc.encode(method=method, params=params))
        except OSError as error:
            raise self._unreachable(error) from None

    def states(self, hz: int = 0) -> Iterator[Json]:
        self.call("robot.subscribe", hz=hz)
        self._frames.clear()  # they belong to an earlier subscription
        while True:
            while not self._frames:
                self._receive()
            yield self._frames.popleft()

    def _receive(self) -> Json:
        try:
            while (end := self._unread.find(b"\n")) < 0 and len(self._unread) < _MAX_ANSWER_BYTES:
                if not (chunk := self._socket.recv(1 << 16)):
                    raise ConnectionError("the daemon closed the connection")
                self._unread += chunk
            message = json.loads(self._take(end + 1)) if end >= 0 else None
            if not isinstance(message, dict):
                raise ConnectionError("the answer is not JSON-RPC")
        except (OSError, ValueError, RecursionError) as error:
            raise self._unreachable(error) from None
        match message:
            case {"method": "robot.state", "params": dict(state)}:
                self._frames.append(state)
        return message

    def _take(self, count: int) -> bytearray:
        taken = self._unread[:count]
        del self._unread[:count]
        return taken

    def _unreachable(self, error: Exception) -> DaemonUnreachable:
        return self._tunnel.explain(error) if self._tunnel else unreachable(error, self.path, None)

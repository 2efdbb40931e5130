"""A blocking client for the socket of either daemon: our agent, or the stock robotd."""

import json
import socket
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from duckboard.errors import Blame, RobotFault
from duckboard.files import MIB
from duckboard.protocol import jsonrpc
from duckboard.protocol.jsonrpc import Json

_MAX_ANSWER_BYTES = 4 * MIB


class DaemonUnreachable(RobotFault):
    code = "daemon.unreachable"


class SocketForbidden(DaemonUnreachable):
    code = "daemon.forbidden"


class CallFailed(RobotFault):
    code = "daemon.call_failed"


class UnknownMethod(CallFailed):
    code = "daemon.unknown_method"


class Refused(RobotFault):
    code = "daemon.refused"


class FileRefused(Refused):
    blame = Blame.FILE


class ConfigRefused(Refused):
    blame = Blame.CONFIG


class InstallationRefused(Refused):
    blame = Blame.INSTALLATION


_REFUSAL_OF_BLAME: dict[str, type[Refused]] = {
    kind.blame: kind for kind in (FileRefused, ConfigRefused, InstallationRefused)
}


def require_accepted(method: str, intent: Json) -> str | None:
    reason: str | None = intent.get("reason")
    if not intent.get("accepted"):
        # Our agent sends the whole fault; robotd, only the reason.
        fault = intent.get("fault") or {}
        kind = _REFUSAL_OF_BLAME.get(fault.get("blame", ""), Refused)
        raise kind(
            f"refused: {reason}",
            expected=fault.get("expected", f"that the robot accepts {method}"),
            found=fault.get("found", str(reason)),
            fix=fault.get("fix", "see `duckboard status` for the robot's state"),
        )
    return reason


class Client:
    def __init__(self, path: Path, timeout_s: float = 5.0) -> None:
        self.path = path
        self._last_id = 0
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(timeout_s)
        try:
            self._socket.connect(str(path))
        except OSError as error:
            self._socket.close()
            raise self._unreachable(error) from None
        self._lines = self._socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._lines.close()
        self._socket.close()

    def daemon_pid(self) -> int | None:
        """From the kernel, since robotd does not tell. None across a container's border."""
        if sys.platform != "linux":
            return None
        peer = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        return struct.unpack("3i", peer)[0] or None

    def call(self, method: str, **params: object) -> Json:
        self._last_id += 1
        self._send(jsonrpc.encode(id=self._last_id, method=method, params=params))
        answer = self._receive()
        while "method" in answer or answer.get("id") not in (self._last_id, None):
            answer = self._receive()
        match answer:
            case {"result": dict(result)}:
                return result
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

    def ask(self, method: str, **params: object) -> str | None:
        """Call a method that answers with an Intent: return its reason, or raise Refused."""
        return require_accepted(method, self.call(method, **params))

    def notify(self, method: str, **params: object) -> None:
        self._send(jsonrpc.encode(method=method, params=params))

    def states(self, hz: int = 0) -> Iterator[Json]:
        """Subscribe, and yield each `robot.state`. A `call` meanwhile drops the frames it meets."""
        self.call("robot.subscribe", hz=hz)
        while True:
            match self._receive():
                case {"method": "robot.state", "params": dict(state)}:
                    yield state

    def _send(self, line: bytes) -> None:
        try:
            self._socket.sendall(line)
        except OSError as error:
            raise self._unreachable(error) from None

    def _receive(self) -> Json:
        try:
            line = self._lines.readline(_MAX_ANSWER_BYTES)
            if not line:
                raise ConnectionError("the daemon closed the connection")
            message = json.loads(line)
            if not isinstance(message, dict):
                raise ConnectionError("the answer is not JSON-RPC")
        except (OSError, ValueError) as error:
            raise self._unreachable(error) from None
        return message

    def _unreachable(self, error: Exception) -> DaemonUnreachable:
        reason = getattr(error, "strerror", None) or str(error)
        kind, fix = DaemonUnreachable, "see `systemctl status duckboard robotd`, or give --socket"
        if isinstance(error, PermissionError):
            kind, fix = SocketForbidden, "use sudo, or join the group: sudo usermod -aG robot $USER"
        return kind(
            f"no daemon answers ({reason})",
            expected="duckboard's agent or robotd on this socket",
            found=reason,
            fix=fix,
            path=self.path,
        )

"""Commands for the guest, over a virtio port. Its `host-channel` script is the other end."""

import base64
import socket
from subprocess import CompletedProcess

_GRACE_S = 60  # for the guest to report a command that it had to stop


class Channel:
    def __init__(self) -> None:
        self._ours, self.guest_end = socket.socketpair()
        self._lines = self._ours.makefile("rb")

    def wait_until_ready(self, limit_s: float) -> None:
        self._ours.settimeout(limit_s)
        self._read_line()

    def run(self, command: str, stdin: bytes, limit_s: int) -> CompletedProcess[str]:
        """Status 124 means that the command outlasted `limit_s`."""
        script = command.encode()
        self._ours.settimeout(limit_s + _GRACE_S)
        self._ours.sendall(b"%d %d %d\n" % (limit_s, len(script), len(stdin)) + script + stdin)
        status = int(self._read_line())
        stdout, stderr = (
            base64.b64decode(self._read_line()).decode(errors="replace") for _ in range(2)
        )
        return CompletedProcess(command, status, stdout, stderr)

    def close(self) -> None:
        for end in (self._lines, self._ours, self.guest_end):
            end.close()

    def _read_line(self) -> bytes:
        line = self._lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("the emulator has ended")
        return line

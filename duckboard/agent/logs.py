"""Logging through a bounded queue, so that a blocked stderr stalls nobody."""

import contextlib
import logging
import os
import queue
import sys
import threading
from collections.abc import Iterator

from duckboard.text import printable

_MAX_WAITING = 1000


class _Enqueue(logging.Handler):
    def __init__(self, lines: queue.Queue[str | None]) -> None:
        super().__init__()
        self._lines = lines

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(
                f"{record.levelname.lower()}: {printable(self.format(record))}\n"
            )


@contextlib.contextmanager
def queued_logging() -> Iterator[None]:
    lines: queue.Queue[str | None] = queue.Queue(_MAX_WAITING)

    def write() -> None:
        while (line := lines.get()) is not None:
            # Not through sys.stderr, whose lock a blocked thread would still hold at exit.
            with contextlib.suppress(OSError):
                os.write(sys.stderr.fileno(), line.encode(errors="backslashreplace"))

    writer = threading.Thread(target=write, name="log", daemon=True)
    writer.start()
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[_Enqueue(lines)])
    try:
        yield
    finally:
        with contextlib.suppress(queue.Full):
            lines.put_nowait(None)
        writer.join(timeout=1)

"""The parent's side of the helper: it starts it, and holds each worker to its time and memory."""

import collections
import contextlib
import os
import pickle
import queue
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

import duckboard
from duckboard.errors import Fault
from duckboard.files import MIB
from duckboard.interpreter import python_command
from duckboard.policy.helper import IMPORT_TIMEOUT_S, MEMORY_LIMIT, Job
from duckboard.policy.verdict import Verdict

_WATCH_PERIOD_S = 0.02
_ENDED = object()
# With -P, no module comes from the working directory; the argument finds a checkout all the same.
_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from duckboard.policy.helper import serve; serve(forks=sys.argv[2] == 'fork')"
)


@dataclass(frozen=True)
class Death:
    """How a process ended without an answer, as in `died of SIGILL`."""

    how: str
    last_words: str = ""
    timed_out: bool = False

    def __str__(self) -> str:
        return f"{self.how}; it last said: {self.last_words}" if self.last_words else self.how


class Helper:
    """One helper process. Only `stop` may be called while another thread is using it."""

    def __init__(self, forks: bool) -> None:
        self.died = False  # the helper itself, and not by its limits
        self._forks = forks
        self._messages: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._said: collections.deque[bytes] = collections.deque(maxlen=3)
        packages = str(Path(duckboard.__file__).parents[1])
        self._process = subprocess.Popen(
            [*python_command(), "-P", "-c", _PROGRAM, packages, "fork" if forks else "once"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        self._worker: psutil.Process | None = None
        self._listener = threading.Thread(
            target=self._listen, args=[self._process.stderr], name="gate-stderr", daemon=True
        )
        self._listener.start()
        threading.Thread(
            target=self._receive, args=[self._process.stdout], name="gate-answers", daemon=True
        ).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self) -> str | Fault | Death:
        """The version of the onnxruntime that it imported."""
        try:
            message = self._messages.get(timeout=IMPORT_TIMEOUT_S)
        except queue.Empty:
            return Death(f"gave no answer in {IMPORT_TIMEOUT_S} s")
        return message if isinstance(message, str | Fault) else self._own_death()

    def ask(self, job: Job) -> Verdict | Fault | Death:
        try:
            answer = self._ask(job)
        except BaseException:
            self.stop()  # its next message would answer the wrong job
            raise
        if not self._forks:
            self.stop()
        return answer

    def stop(self) -> None:
        self._kill_worker()
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def _ask(self, job: Job) -> Verdict | Fault | Death:
        assert self._process.stdin
        self._said.clear()
        with contextlib.suppress(OSError, ValueError):  # it has died, as its messages will show
            self._process.stdin.write(pickle.dumps(job))
            self._process.stdin.flush()
        deadline = time.monotonic() + job.timeout_s
        ceiling = MEMORY_LIMIT + _resident(self._process.pid)
        worker_id = None
        while True:
            try:
                message = self._messages.get(timeout=_WATCH_PERIOD_S)
            except queue.Empty:
                if time.monotonic() > deadline:
                    self._cut_short()
                    return Death(f"gave no answer in {job.timeout_s:.3g} s", timed_out=True)
                if worker_id and _resident(worker_id) > ceiling:
                    self._cut_short()
                    return Death(f"took over {MEMORY_LIMIT // MIB} MiB of memory")
                continue
            if message is _ENDED:
                return self._own_death()
            if isinstance(message, int) and worker_id is None:
                worker_id = message
                with contextlib.suppress(psutil.Error):
                    self._worker = psutil.Process(worker_id)
                continue
            self._worker = None
            assert isinstance(message, Verdict | Fault | int)
            return self._death(message) if isinstance(message, int) else message

    def _cut_short(self) -> None:
        """Kill the worker. The helper stays, if it then reports that worker's end."""
        reported = False
        if self._kill_worker():
            with contextlib.suppress(queue.Empty):
                reported = self._messages.get(timeout=5) is not _ENDED
        if not reported:
            self.stop()

    def _kill_worker(self) -> bool:
        worker, self._worker = self._worker, None
        if worker is not None:
            with contextlib.suppress(psutil.Error):  # psutil never kills a reused process id
                worker.kill()
        return worker is not None

    def _own_death(self) -> Death:
        self.died = True
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=5)
        self.stop()
        self._listener.join(timeout=1)
        return self._death(self._process.returncode)

    def _death(self, status: int) -> Death:
        said = " ".join(b" ".join(self._said.copy()).decode(errors="replace").split())
        if status >= 0:
            windows_exception = status > 255
            return Death(f"exited with status {hex(status) if windows_exception else status}", said)
        names = {member.value: member.name for member in signal.Signals}
        return Death(f"died of {names.get(-status, f'signal {-status}')}", said)

    def _receive(self, answers: IO[bytes]) -> None:
        with answers, contextlib.suppress(Exception):  # the end, or half of a message
            while True:
                self._messages.put(pickle.load(answers))
        self._messages.put(_ENDED)

    def _listen(self, stderr: IO[bytes]) -> None:
        with stderr:
            while line := stderr.readline(300):
                self._said.append(line)


def can_fork() -> bool:
    # macOS has fork, but its system libraries may crash in the child.
    return hasattr(os, "fork") and not psutil.MACOS


def _resident(process_id: int) -> int:
    try:
        return psutil.Process(process_id).memory_info().rss
    except psutil.Error:
        return 0

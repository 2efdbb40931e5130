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
from collections.abc import Callable
from pathlib import Path
from typing import IO

import psutil

import duckboard
from duckboard.errors import Fault
from duckboard.files import MIB
from duckboard.interpreter import python_command
from duckboard.policy.helper import IMPORT_TIMEOUT_S, MEMORY_LIMIT, Death, Finished, Job
from duckboard.policy.task import Progress, Report, Task
from duckboard.policy.verdict import Verdict

_WATCH_PERIOD_S = 0.02
_ENDED = object()
_BACKGROUND_NICENESS = 10
_SLOW_MACHINE_TIMES = 2  # a task may be silent for this many times the CPU time of the imports
# With -P, no module comes from the working directory; the argument finds a checkout all the same.
_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from duckboard.policy.helper import serve; serve(forks=sys.argv[2] == 'fork')"
)


Limit = Callable[[], Death | None]


def _time_limit(seconds: float) -> Limit:
    deadline = time.monotonic() + seconds
    death = Death(f"gave no answer in {seconds:.3g} s", timed_out=True)
    return lambda: death if time.monotonic() > deadline else None


def _cpu_limit(process_id: int, seconds: float) -> Limit:
    began, began_cpu_s = time.monotonic(), _cpu_s(process_id)

    def overdue() -> Death | None:
        if _cpu_s(process_id) - began_cpu_s > seconds:
            return Death(f"made no progress in {seconds:.3g} s", timed_out=True)
        if (waited_s := time.monotonic() - began) > IMPORT_TIMEOUT_S + seconds:
            return Death(f"got too little CPU time in {waited_s:.0f} s", blameless=True)
        return None

    return overdue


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

    def lower_priority(self) -> None:
        level = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", _BACKGROUND_NICENESS)
        with contextlib.suppress(psutil.Error):  # it has died, or is lower already
            psutil.Process(self._process.pid).nice(level)

    def run(self, task: Task[object], silence_s: float, report: Report) -> object:
        """A `Finished`, a `Fault` or a `Death`, from a helper that does not fork.

        Between two signs of life it may use `silence_s` of CPU time, which load does not add to.
        """
        self._send(task)
        if not isinstance(worker_id := self._messages.get(), int):
            return self._own_death()
        ceiling = MEMORY_LIMIT + _resident(worker_id)
        silence_s = max(silence_s, _SLOW_MACHINE_TIMES * _cpu_s(worker_id))
        limit_s: float = IMPORT_TIMEOUT_S
        while True:
            message = self._watch(worker_id, ceiling, _cpu_limit(worker_id, limit_s))
            if not isinstance(message, Progress):
                answered = isinstance(message, Finished | Fault | Death)
                return message if answered else self._own_death()
            limit_s = silence_s if message.policy else IMPORT_TIMEOUT_S
            report(message)

    def stop(self) -> None:
        self._kill_worker()
        if self._forks and self._process.returncode is None:  # so its id is still its own
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)  # with a worker not yet named
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def _send(self, job: Job | Task[object]) -> None:
        assert self._process.stdin
        self._said.clear()
        with contextlib.suppress(OSError, ValueError):  # it has died, as its messages will show
            self._process.stdin.write(pickle.dumps(job))
            self._process.stdin.flush()

    def _ask(self, job: Job) -> Verdict | Fault | Death:
        self._send(job)
        ceiling, overdue = MEMORY_LIMIT + _resident(self._process.pid), _time_limit(job.timeout_s)
        message = self._watch(None, ceiling, overdue)
        if isinstance(worker_id := message, int):
            with contextlib.suppress(psutil.Error):
                self._worker = psutil.Process(worker_id)
            message = self._watch(worker_id, ceiling, overdue)
        if isinstance(message, Death):
            self._cut_short()
            return message
        if message is _ENDED:
            return self._own_death()
        self._worker = None
        assert isinstance(message, Verdict | Fault | int)
        return self._death(message) if isinstance(message, int) else message

    def _watch(self, worker_id: int | None, ceiling: int, overdue: Limit) -> object:
        """The next message, or the `Death` that the worker has earned by its time or its memory."""
        while not (worker_id and _resident(worker_id) > ceiling):
            try:
                return self._messages.get(timeout=_WATCH_PERIOD_S)
            except queue.Empty:
                if death := overdue():
                    return death
        return Death(f"took over {MEMORY_LIMIT // MIB} MiB of memory")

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
            how = f"exited with status {hex(status) if windows_exception else status}"
            return Death(how, said, blameless=not windows_exception)
        names = {member.value: member.name for member in signal.Signals}
        name = names.get(-status, f"signal {-status}")
        return Death(f"died of {name}", said, blameless=name in ("SIGKILL", "SIGTERM"))

    def _receive(self, answers: IO[bytes]) -> None:
        with answers, contextlib.suppress(Exception):  # the end, or half of a message
            while True:
                self._messages.put(pickle.load(answers))
        self._messages.put(_ENDED)

    def _listen(self, stderr: IO[bytes]) -> None:
        with stderr:
            while line := stderr.readline(300):
                self._said.append(line)


def _cpu_s(process_id: int) -> float:
    try:
        times = psutil.Process(process_id).cpu_times()
    except psutil.Error:
        return 0.0
    return times.user + times.system


def _resident(process_id: int) -> int:
    try:
        return psutil.Process(process_id).memory_info().rss
    except psutil.Error:
        return 0

"""The gate's helper: it imports onnxruntime once, then forks a throwaway child for each file.

It reads a pickled `Job` on stdin and answers with the worker's process id, then with a `Verdict`, a
`Fault` or the dead worker's exit status. Without fork it is itself the worker, for one job.
A `Task` always gets such a worker of its own, which sends `Progress` until it has an answer.
"""

import contextlib
import faulthandler
import gc
import math
import os
import pickle
import select
import signal
import sys
import threading
from pathlib import Path
from typing import BinaryIO, NoReturn

from msgspec import Struct

from duckboard.allocator import release_memory
from duckboard.errors import Fault
from duckboard.files import MIB
from duckboard.model.errors import OpenFault
from duckboard.policy.examination import Examination, examine
from duckboard.policy.runtime import import_runtime, one_line
from duckboard.policy.task import Task
from duckboard.policy.verdict import Verdict
from duckboard.policy.versions import RuntimeFault

IMPORT_TIMEOUT_S = 180  # an emulated CPU on a busy machine can take a minute
MEMORY_LIMIT = 384 * MIB  # beyond the runtime's own; the board has 1 GB
_ORPHAN_GRACE_S = 5


class Job(Struct, frozen=True):
    request: Examination
    folder: str | None  # the caller's working directory, where the path is relative
    timeout_s: float


class Finished(Struct, frozen=True):
    result: object


class Death(Struct, frozen=True):
    """How a process ended without an answer, as in `died of SIGILL`."""

    how: str
    last_words: str = ""
    timed_out: bool = False
    blameless: bool = False
    """The system killed or starved it, or Python raised: that says nothing of the file."""

    def __str__(self) -> str:
        return f"{self.how}; it last said: {self.last_words}" if self.last_words else self.how


def serve(forks: bool) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not be taken for an answer
    _limit("RLIMIT_CORE", 0)
    _end_after(IMPORT_TIMEOUT_S)
    with contextlib.suppress(EOFError, BrokenPipeError):  # the parent has gone
        try:
            version = str(import_runtime().__version__)
        except RuntimeFault as fault:
            _send(answers, fault)
        else:
            _end_after(None)
            gc.freeze()  # a child's collections would copy every page
            release_memory()
            _send(answers, version)
            if forks:
                _fork_workers(answers)
            job = pickle.load(sys.stdin.buffer)
            _send(answers, os.getpid())
            _send(answers, _work(job) if isinstance(job, Job) else _run_task(job, answers))
    os._exit(0)


def _fork_workers(answers: BinaryIO) -> NoReturn:
    while not _fork_worker(pickle.load(sys.stdin.buffer), answers):
        pass
    # A first session builds onnxruntime's tables of operators. Now that a worker has survived
    # that, do it here once, for all the later ones.
    with contextlib.suppress(Fault):
        examine(Examination(None))
    gc.freeze()
    while True:
        _fork_worker(pickle.load(sys.stdin.buffer), answers)


def _fork_worker(job: Job, answers: BinaryIO) -> bool:
    """Whether the file passed."""
    reading, writing = os.pipe()
    if (worker := os.fork()) == 0:
        try:
            answers.close()  # or the parent would not see the helper die
            with open(writing, "wb") as result:
                _send(result, _work(job))
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writing)
    try:
        _send(answers, worker)
        with open(reading, "rb") as result:
            # The parent sends nothing during a job, so a readable stdin means that it has died.
            if result not in select.select([result, sys.stdin], [], [])[0]:
                raise EOFError
            answer = result.read()
    except BaseException:
        os.kill(worker, signal.SIGKILL)
        raise
    finally:
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    _send(answers, outcome := status if status or not answer else pickle.loads(answer))
    return isinstance(outcome, Verdict)


def _work(job: Job) -> Verdict | Fault:
    _end_after(job.timeout_s)
    _limit_memory()
    try:
        if job.folder:
            os.chdir(job.folder)
        return examine(job.request)
    except Fault as fault:
        return fault
    except Exception as error:  # noqa: BLE001  (such as a tensor's name that is not UTF-8)
        found = f"{type(error).__name__}: {one_line(error)}"
        return OpenFault(
            f"cannot be examined: {found}",
            expected="a well-formed ONNX model",
            found=found,
            fix="export it again, and try onnx.checker on it",
            path=job.request.path,
        )


def _run_task(task: Task[object], answers: BinaryIO) -> Finished | Fault:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _limit_memory()
    try:
        return Finished(task.run(lambda progress: _send(answers, progress)))
    except Fault as fault:
        return fault


def _end_with_parent() -> NoReturn:
    os.read(0, 1)  # the parent sends nothing more, so this returns when it has gone
    os._exit(1)


def _limit_memory() -> None:
    with contextlib.suppress(OSError):  # Linux only
        Path("/proc/self/oom_score_adj").write_text("1000")  # if memory runs out, take this first
    with contextlib.suppress(OSError):
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        # Against one huge allocation. The parent enforces the limit itself, on resident memory.
        _limit("RLIMIT_AS", pages * os.sysconf("SC_PAGE_SIZE") + MEMORY_LIMIT * 3 // 2)


def _send(stream: BinaryIO, message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def _end_after(seconds: float | None) -> None:
    """End even a process that is stuck in C, should nobody be left to kill it."""
    limit = 0 if seconds is None else math.ceil(seconds) + _ORPHAN_GRACE_S
    if hasattr(signal, "alarm"):
        signal.alarm(limit)
    elif limit:
        faulthandler.dump_traceback_later(limit, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _limit(name: str, value: int) -> None:
    with contextlib.suppress(ImportError, ValueError, OSError):  # Windows, or already lower
        import resource

        resource.setrlimit(getattr(resource, name), (value, value))

"""The gate: an unknown file meets onnxruntime first in a process that can be thrown away."""

import contextlib
import os
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar, cast

from msgspec import structs

from duckboard.errors import Fault, InstallationFault
from duckboard.files import MIB
from duckboard.model.errors import HarmfulPolicy, OpenFault
from duckboard.paths import LIVE, Root
from duckboard.policy.examination import Examination
from duckboard.policy.helper import MEMORY_LIMIT, Death, Finished, Job
from duckboard.policy.processor import CPU_LISTS, cpu_lists_readable, cpu_name
from duckboard.policy.runtime import packaged_version
from duckboard.policy.task import Progress, Report, Task
from duckboard.policy.verdict import Verdict
from duckboard.policy.versions import INSTALL, BrokenRuntime, RuntimeFault, require_floor

if TYPE_CHECKING:
    from duckboard.policy.supervisor import Helper

__all__ = ["DEFAULT_TIMEOUT_S", "Gate", "TaskDied", "Verdict"]

T = TypeVar("T")

DEFAULT_TIMEOUT_S = 10
_FILE_SHARE = 0.8  # of the timeout; the rest is for finding out whom to blame
# macOS has fork, but its system libraries may crash in the child.
_CAN_FORK = hasattr(os, "fork") and sys.platform != "darwin"
_BUILT_IN_TIMEOUT_S = 20
_BUILT_IN_TIMES = 4  # a real policy is examined within this many times the built-in model's time


class TaskDied(InstallationFault):
    """The throwaway process ended with no answer, and no policy is to blame."""

    code = "gate.died"


class Gate:
    """Safe to call from several threads, which take turns. It never imports onnxruntime itself.

    `judge_for` also holds each file to another onnxruntime version than the installed one.
    """

    def __init__(
        self,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        *,
        judge_for: str | None = None,
        fork: bool | None = None,
    ) -> None:
        self.judge_for = judge_for
        self._timeout_s = timeout_s
        self._forks = _CAN_FORK if fork is None else fork
        self._turn = threading.Lock()
        self._helper: Helper | None = None
        self._starting: Helper | None = None
        self._workers: set[Helper] = set()
        self._version = ""
        self._closed = False
        self._used_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the helper at once. A call that is under way, or comes later, is a RuntimeFault."""
        self._closed = True
        for helper in filter(None, (self._starting, self._helper, *self._workers.copy())):
            helper.stop()

    def prepare(self) -> None:
        """Start the helper now, so that its imports run beside the caller's own."""
        with (
            self._turn,
            contextlib.suppress(BrokenRuntime),
        ):  # the first call reports it
            if not (self.has_helper or self._closed):
                self._starting = _start_helper(self._forks)

    @property
    def has_helper(self) -> bool:
        return bool(self._helper or self._starting)

    @property
    def idle_s(self) -> float:
        """How long the helper has had nothing to do; 0 without one."""
        idle = self.has_helper and not self._turn.locked()
        return time.monotonic() - self._used_at if idle else 0.0

    def stop_helper(self) -> None:
        """Give its memory back. The next call starts another, and waits for its imports."""
        with self._turn:
            for helper in filter(None, (self._starting, self._helper)):
                helper.stop()
            self._starting = self._helper = None

    def runtime(self) -> str:
        """The installed onnxruntime's version, once a process has survived importing it."""
        with self._turn:
            self._ready_helper()
            return self._version

    def validate(self, path: Path, *, run: bool = False, root: Root = LIVE) -> Verdict:
        """Every step of the gate. `run` adds the warm-up; without it nothing is computed."""
        request = Examination(path, run, root, self.judge_for)
        limit_s = self._timeout_s * _FILE_SHARE
        with self._turn:
            answer = self._ask(request, limit_s)
            if isinstance(answer, Death | HarmfulPolicy | OpenFault):
                fair_s = _BUILT_IN_TIMES * self._time_built_in_model(run)
                if isinstance(answer, Death) and answer.timed_out and fair_s > limit_s:
                    answer = self._ask(request, fair_s)  # the machine was slow, not the file
                    if isinstance(answer, Verdict):
                        answer = structs.replace(answer, late=True)
        if isinstance(answer, Death):
            raise HarmfulPolicy(
                f"onnxruntime {answer.how} on this file, though it handles a known good one",
                expected=f"an answer within {limit_s:.3g} s and {MEMORY_LIMIT // MIB} MiB",
                found=f"onnxruntime {self._version} {answer}",
                fix="do not load this file: export it again, without loops or huge tensors",
                path=path,
            )
        if isinstance(answer, Fault):
            raise answer
        return answer

    def run(self, task: Task[T], report: Report | None = None, *, background: bool = False) -> T:
        """Run a task in a process of its own, so that it waits for no call and holds up none."""
        latest = Progress()

        def follow(progress: Progress) -> None:
            nonlocal latest
            latest = progress
            if report:
                report(progress)

        self._workers.add(worker := _start_helper(forks=False))
        try:
            if background:
                worker.lower_priority()
            self._await_import(worker)
            answer = worker.run(task, self._timeout_s, follow)
        finally:
            worker.stop()
            self._workers.discard(worker)
        self._require_open()
        if isinstance(answer, Death):
            raise _died_in_task(answer, latest.policy)
        if isinstance(answer, Fault):
            raise answer
        assert isinstance(answer, Finished)
        return cast(T, answer.result)

    def _ask(self, request: Examination, timeout_s: float) -> Verdict | Fault | Death:
        folder = None
        if request.path and not request.path.is_absolute():
            with contextlib.suppress(OSError):  # the working directory has been deleted
                folder = os.getcwd()
        job = Job(request, folder, timeout_s)
        helper = self._ready_helper()
        answer = helper.ask(job)
        if isinstance(answer, Death) and self._forks and helper.died:
            answer = self._ready_helper().ask(job)  # only workers meet the file, so it is innocent
        self._used_at = time.monotonic()
        return answer

    def _time_built_in_model(self, run: bool) -> float:
        """If a model that is known to be good fails too, the runtime is to blame."""
        self._ready_helper()
        start = time.monotonic()
        answer = self._ask(Examination(None, run), max(self._timeout_s, _BUILT_IN_TIMEOUT_S))
        if not isinstance(answer, Verdict):
            how = answer.how if isinstance(answer, Death) else "fails"
            raise BrokenRuntime(
                f"onnxruntime {self._version} {how} even on the built-in good model, "
                f"on {cpu_name()}",
                expected="a runtime that opens a small, valid model",
                found=str(answer),
                fix=f"check the free memory and the load; then {INSTALL}",
            )
        return time.monotonic() - start

    def _ready_helper(self) -> "Helper":
        if self.judge_for:
            require_floor(self.judge_for)
        self._require_open()
        if self._helper and self._helper.alive:
            return self._helper
        if self._helper:
            self._helper.stop()
        self._helper = helper = self._starting or _start_helper(self._forks)
        self._starting = None
        self._version = self._await_import(helper)
        self._used_at = time.monotonic()
        return helper

    def _await_import(self, helper: "Helper") -> str:
        try:
            self._require_open()
            answer = helper.wait_until_ready()
            self._require_open()
            if not isinstance(answer, str):
                raise _died_at_import(answer) if isinstance(answer, Death) else answer
        except BaseException:
            helper.stop()
            raise
        return answer

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeFault(
                "the gate has been closed",
                expected="a running program",
                found="one that is stopping",
                fix="start it again",
            )


def _start_helper(forks: bool) -> "Helper":
    from duckboard.policy.supervisor import Helper  # known files need neither it nor psutil

    try:
        return Helper(forks)
    except OSError as error:
        raise BrokenRuntime(
            f"the gate's helper process cannot start: {error.strerror}",
            expected="a Python that can start another",
            found=str(error),
            fix="check the free memory and the limit on processes, or install duckboard again",
        ) from None


def _died_in_task(death: Death, policy: Path | None) -> Fault:
    if policy is None or death.blameless:
        return TaskDied(
            f"the throwaway process {death.how}, on {cpu_name()}",
            expected="an answer",
            found=str(death),
            fix="check the free memory and the load; then install duckboard again",
        )
    return HarmfulPolicy(
        f"onnxruntime {death.how} in mid-trial, while it ran this file",
        expected=f"an answer at every step, within {MEMORY_LIMIT // MIB} MiB",
        found=str(death),
        fix="do not load this file: export it again, without loops or huge tensors",
        path=policy,
    )


def _died_at_import(death: Death) -> BrokenRuntime:
    fix = INSTALL
    if "SIGILL" in death.how:
        fix = f"this build uses instructions that the CPU lacks: {INSTALL}"
    elif not cpu_lists_readable():
        fix = f"let the sandbox or container read {' and '.join(map(str, CPU_LISTS))}"
    return BrokenRuntime(
        f"onnxruntime {packaged_version('onnxruntime')} {death.how} at import, on {cpu_name()}",
        expected="an onnxruntime that imports on this machine",
        found=str(death),
        fix=fix,
    )


def check_policy(
    path: str | os.PathLike[str], *, run: bool = True, timeout_s: float = DEFAULT_TIMEOUT_S
) -> Verdict:
    """Examine one policy file in a throwaway process, as `duckboard check --run` does.

    A file that the robot would not load raises a `Fault`.
    """
    with Gate(timeout_s) as gate:
        return gate.validate(Path(path), run=run)

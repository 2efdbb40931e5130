"""Saves the ring, off the tick, after a guard's stop, a fall, a failed step or a stall."""

import contextlib
import logging
import math
import socket
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct, to_builtins

from duckboard import __version__, robot
from duckboard.agent.loop.kept_walks import KeptWalks
from duckboard.agent.loop.tick import Loop
from duckboard.allocator import release_memory
from duckboard.control.phases import Trouble
from duckboard.errors import Fault, RobotFault
from duckboard.fit.repairs import present_origin
from duckboard.recording.file import Recording, save_recording
from duckboard.recording.ring import KEPT_S
from duckboard.recording.vetbook import Book, book_file
from duckboard.slots.tuning import UNTUNED, changed_tuning

T = TypeVar("T")
log = logging.getLogger(__name__)
_AFTERMATH_S = 1.0  # how the fall ended belongs in the recording too
# The first of a run has the cause. Saving the rest would wear the flash, and push that one out of
# the folder, so they are only counted. A run ends after this long without another.
RUN_GAP_S = 30.0


class _Run(Struct):
    digests: dict[str, str]
    """The networks that ran. With others, the next fault has a cause of its own."""
    save_at: float | None
    seen_at: float = 0.0
    count: int = 0


class _Worker(ThreadPoolExecutor):
    def submit(self, work: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        """A snapshot of the ring takes several MB, which the thread's heap would keep."""
        future = super().submit(work, *arguments, **options)
        future.add_done_callback(lambda _: release_memory())
        return future


class Recorder:
    def __init__(self, loop: Loop, folder: Path, book: Path | None) -> None:
        self._loop, self._folder, self._book = loop, folder, book
        self._worker = _Worker(1, "recorder")
        self._walks = KeptWalks(loop, folder, self._worker, self._snapshot)
        self._counts = self._count()
        self._runs: dict[str, _Run] = {}
        self._fell_at: deque[float] = deque(maxlen=KEPT_S)
        self._last_stop = 0
        self._stops_due: deque[tuple[float, Trouble]] = deque()
        self._temps: deque[tuple[float, tuple[float, ...]]] = deque(maxlen=2 * KEPT_S)
        self.error: str | None = None

    @property
    def falls_in_run(self) -> int:
        """In the run of falls that is under way, if any."""
        run = self._runs.get("fall")
        return run.count if run else 0

    def watch(self) -> None:
        self._note_temperatures()
        if self._book:  # a simulation in a real robot's folder has none, and must keep no walk
            self._walks.watch()
        now, before, self._counts = self._loop.clock(), self._counts, self._count()
        if self._counts["fall"] != before["fall"]:
            self._fell_at.append(now)
        motions = self._loop.controller.motions
        networks = {role: net.digest for role, net in motions.networks.items()} if motions else {}
        # Each stop is saved: another can come only after someone has enabled the robot again.
        for stop in self._loop.controller.stops_after(self._last_stop):
            self._last_stop = stop.number
            self._stops_due.append((now + _AFTERMATH_S, stop))
        self._save_stops(now)
        for reason, run in list(self._runs.items()):
            if run.save_at is not None and now >= run.save_at:
                run.save_at = None
                self.save(reason)
            elif run.save_at is None and (now - run.seen_at > RUN_GAP_S or run.digests != networks):
                self._end_run(reason)
        for reason, count in self._counts.items():
            if count != before[reason]:
                run = self._runs.setdefault(reason, _Run(networks, now + _AFTERMATH_S))
                run.seen_at, run.count = now, run.count + count - before[reason]

    def save(self, reason: str) -> Future[Path]:
        if reason == "requested":  # by someone who will want the latest walk too
            self._walks.flush()
        return self._worker.submit(self._save, reason, self._loop.controller.trouble)

    def close(self) -> None:
        self.watch()
        self._save_stops(math.inf)
        for reason in list(self._runs):
            self._end_run(reason)
        self._walks.flush()
        self._worker.shutdown()

    def _save_stops(self, now: float) -> None:
        while self._stops_due and self._stops_due[0][0] <= now:
            _, stop = self._stops_due.popleft()
            self._worker.submit(self._save, stop.code, stop)

    def _end_run(self, reason: str) -> None:
        run = self._runs.pop(reason)
        if run.save_at is not None:
            self.save(reason)
        if run.count > 1:
            log.warning("%s: %d in a run, of which the first is recorded", reason, run.count)

    def _count(self) -> dict[str, int]:
        controller = self._loop.controller
        return {
            "fall": controller.fall_count,
            "failed_step": controller.driver.failures,
            "stall": self._loop.stalls,
        }

    def _note_temperatures(self) -> None:
        """The servos are asked once a second, so the ring does not carry them."""
        now, vitals = self._loop.clock(), self._loop.motors.vitals
        due = not self._temps or now - self._temps[-1][0] >= 1
        if due and vitals and len(vitals.temps_c) == robot.JOINT_COUNT:
            self._temps.append((now, vitals.temps_c))

    def _with_temperatures(self, recording: Recording) -> Recording:
        if readings := list(self._temps):
            times, temps = zip(*readings, strict=True)
            rows = np.array([[np.nan] * robot.JOINT_COUNT, *temps], np.float32)
            recording.ticks["temps_c"] = rows[
                np.searchsorted(times, recording.ticks["time_s"], "right")
            ]
        return recording

    def _falls_s(self) -> list[float]:
        """When each fall that the ring may hold was noticed, even one that `watch` has not seen."""
        now = self._loop.clock()
        unseen = self._loop.controller.fall_count != self._counts["fall"]
        return [at for at in [*self._fell_at, *[now] * unseen] if now - at < 2 * KEPT_S]

    def _wear(self) -> list[Book]:
        """As of the vet book's last save. A damaged book must not cost a recording."""
        with contextlib.suppress(Fault):
            if self._book and (book := book_file(self._book).read()):
                return list(book["motors"])
        return []

    def _snapshot(self, reason: str, stop: Trouble | None = None) -> Recording:
        controller = self._loop.controller
        outcomes = controller.motions.slots.outcomes if controller.motions else {}
        tunings = controller.motions.tunings if controller.motions else {}
        header = {
            "reason": reason,
            "duckboard": __version__,
            "wall_time": time.time(),
            **to_builtins(present_origin(self._folder.parent, self._loop.motors.kind)),
            "robot": socket.gethostname(),
            "motors": self._wear(),
            "step_error": controller.driver.failure,
            "stopped_by": stop.text if stop else None,
            "falls_s": self._falls_s(),
            "policies": {
                role: {
                    "path": str(outcome.choice.path),
                    "digest": outcome.opened.digest,
                    "tuning": tunings.get(role, UNTUNED).given,
                }
                for role, outcome in outcomes.items()
                if outcome.opened
            },
        }
        if controller.motions:
            policy = controller.motions.slots.plan.policy
            header |= {"mode": policy.mode, "policy_settings": changed_tuning(policy)}
        return self._with_temperatures(self._loop.ring.snapshot(header))

    def _save(self, reason: str, stop: Trouble | None) -> Path:
        try:
            path = save_recording(self._snapshot(reason, stop), self._folder)
        except OSError as error:
            fault = RobotFault(
                f"a recording cannot be saved: {error.strerror}",
                expected="a writable state folder with room",
                found=str(error),
                fix="free some space, or start the agent with another --state-dir",
                path=self._folder,
            )
            self.error = str(fault)
            log.warning("%s", fault)
            raise fault from None
        self.error = None
        log.info("saved %s", path)
        return path

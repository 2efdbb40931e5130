"""Saves the ring, off the tick, after a fall, a failed step or a stall."""

import logging
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from duckboard import __version__
from duckboard.agent.tick import Loop
from duckboard.errors import RobotFault
from duckboard.recording.file import save_recording

log = logging.getLogger(__name__)
_AFTERMATH_S = 1.0  # how the fall ended belongs in the recording too
# A fault that keeps coming back must not wear the flash out: a run of them is saved at its
# first, and again once it has been over for this long.
_QUIET_S = 10.0


class Recorder:
    def __init__(self, loop: Loop, folder: Path) -> None:
        self._loop, self._folder = loop, folder
        self._worker = ThreadPoolExecutor(1, "recorder")
        self._counts = self._count()
        self._unsaved: set[str] = set()
        self._first_due: dict[str, float] = {}
        self._seen_at: dict[str, float] = {}
        self.error: str | None = None

    def watch(self) -> None:
        now, before, self._counts = self._loop.clock(), self._counts, self._count()
        for reason, count in self._counts.items():
            if count != before[reason]:
                if now - self._seen_at.get(reason, -math.inf) > _QUIET_S:
                    self._first_due[reason] = now + _AFTERMATH_S
                self._seen_at[reason] = now
                self._unsaved.add(reason)
        for reason in sorted(self._unsaved):
            if now >= self._first_due.get(reason, self._seen_at[reason] + _QUIET_S):
                self._first_due.pop(reason, None)
                self._unsaved.remove(reason)
                self.save(reason)

    def save(self, reason: str) -> Future[Path]:
        return self._worker.submit(self._save, reason)

    def close(self) -> None:
        self.watch()
        for reason in sorted(self._unsaved):
            self.save(reason)
        self._worker.shutdown()

    def _count(self) -> dict[str, int]:
        loop = self._loop
        failures = loop.controller.driver.failures
        return {"fall": loop.falls, "failed_step": failures, "stall": loop.stalls}

    def _save(self, reason: str) -> Path:
        controller = self._loop.controller
        outcomes = controller.motions.slots.outcomes if controller.motions else {}
        header = {
            "reason": reason,
            "duckboard": __version__,
            "wall_time": time.time(),
            "body": self._loop.motors.kind,
            "step_error": controller.driver.failure,
            "policies": {
                role: {"path": str(outcome.choice.path), "digest": outcome.opened.digest}
                for role, outcome in outcomes.items()
                if outcome.opened
            },
        }
        try:
            path = save_recording(self._loop.ring.snapshot(header), self._folder)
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

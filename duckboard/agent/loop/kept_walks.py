"""Keeps the latest good stretch of walking for `fit`, and an early one to compare it with."""

import contextlib
import logging
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path

from duckboard.agent.loop.tick import Loop
from duckboard.errors import Fault
from duckboard.fit.repairs import last_selftest
from duckboard.fit.store import standing_fit
from duckboard.recording.file import (
    EARLY_WALK,
    LATEST_WALK,
    Recording,
    keep_recording,
    last_number,
    load_recording,
)
from duckboard.recording.origin import Origin, origin_of
from duckboard.recording.ring import KEPT_S
from duckboard.recording.walks import walked_s

log = logging.getLogger(__name__)
GOOD_S = 15.0
WRITE_EVERY_S = 600.0
"""To spare the flash. In between, the latest walk waits in memory."""
_PAUSE_S = 1.0
_LONGEST_GLANCE_S = 0.5


class KeptWalks:
    """`watch` only glances at the last tick. All else runs on `worker`, the folder's one writer."""

    def __init__(
        self, loop: Loop, folder: Path, worker: Executor, snapshot: Callable[[str], Recording]
    ) -> None:
        self._loop, self._folder, self._worker, self._snapshot = loop, folder, worker, snapshot
        self._glances: deque[tuple[float, float]] = deque()
        """When it was seen walking, and for how long each glance counts."""
        self._glanced_at, self._fresh_s = loop.clock(), 0.0
        self._taken_at = self._written_at = -math.inf
        self._unwritten: Recording | None = None

    def watch(self) -> None:
        now, ring, glances = self._loop.clock(), self._loop.ring, self._glances
        since, self._glanced_at = min(now - self._glanced_at, _LONGEST_GLANCE_S), now
        mark = ring.mark(ring.count - 1) if ring.count else None
        if mark and mark.label == "walk" and any(mark.requested) and not mark.fallen:
            glances.append((now, since))
            self._fresh_s += since
        while glances and glances[0][0] < now - KEPT_S:
            glances.popleft()
        if self._is_due(now):
            self._take_soon(now)
        elif self._unwritten and now - self._written_at >= WRITE_EVERY_S:
            self._written_at = now
            self._worker.submit(self._write)

    def flush(self) -> None:
        """Write the latest walk now, even one that goes on."""
        if self._new_walk_s() >= GOOD_S:
            self._take_soon(self._loop.clock())
        self._worker.submit(self._write)

    def _write(self) -> None:
        walk, self._unwritten = self._unwritten, None
        if not walk:
            return
        try:
            keep_recording(walk, self._folder / LATEST_WALK)
            if self._needs_early(origin_of(walk.header)):
                header = walk.header | {"reason": "early_walk"}
                keep_recording(Recording(header, walk.ticks, {}), self._folder / EARLY_WALK)
        except OSError as error:
            log.warning("the latest walk cannot be kept: %s", error)

    def _is_due(self, now: float) -> bool:
        """When a walk has ended; and now and then during one that fills the ring."""
        if (in_ring_s := self._new_walk_s()) < GOOD_S:
            return False
        ended = now - self._glances[-1][0] >= _PAUSE_S
        return ended or (in_ring_s > KEPT_S - 2 and now - self._taken_at >= WRITE_EVERY_S)

    def _new_walk_s(self) -> float:
        """The walking in the ring, unless it is much the same as when it was last taken."""
        return sum(seconds for _, seconds in self._glances) if self._fresh_s >= GOOD_S / 2 else 0.0

    def _take_soon(self, now: float) -> None:
        self._taken_at, self._fresh_s = now, 0.0
        self._worker.submit(self._take)

    def _take(self) -> None:
        walk = self._snapshot("latest_walk")
        if walked_s(walk) >= GOOD_S:
            header = walk.header | {"follows": last_number(self._folder)}
            self._unwritten = Recording(header, walk.ticks, {})

    def _needs_early(self, origin: Origin) -> bool:
        """A repair makes another robot of it. No walk counts as sound while a finding stands."""
        state_dir = self._folder.parent
        with contextlib.suppress(Fault):
            early = origin_of(load_recording(self._folder / EARLY_WALK).header)
            outdated = not origin.same_robot(early) or origin.repaired_since(early)
            if not (outdated and origin.speaks_for(early.body)):
                return False
        with contextlib.suppress(Fault):
            if (fit := standing_fit(state_dir, origin.body)) and fit.findings:
                return False
        test = last_selftest(state_dir)
        return not test or test.ok

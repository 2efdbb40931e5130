"""What the loader does unasked: probation, saving the time driven, and freeing disk and memory."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path

from duckboard.agent.policies import way_back
from duckboard.agent.policies.loader import Loader
from duckboard.agent.policies.queue import Change, ChangeQueue
from duckboard.agent.policies.trials import Trials
from duckboard.config.layers import read_config
from duckboard.config.settings import SLOTS
from duckboard.control.motions import MotionTable
from duckboard.control.phases import Trouble
from duckboard.errors import Fault
from duckboard.policy.gate import Gate
from duckboard.slots.store import prune_store

_SAVE_PERIOD_S = 60  # a power cut loses at most this much of the time driven
HELPER_IDLE_S = 30  # the gate's helper is a quarter of the agent's memory, and loads are rare


class Upkeep:
    def __init__(
        self,
        loader: Loader,
        gate: Gate,
        trials: Trials,
        queue: ChangeQueue,
        worker: Executor,
        clock: Callable[[], float],
    ) -> None:
        self._loader, self._gate, self._trials, self._queue = loader, gate, trials, queue
        self._worker, self._clock = worker, clock
        self._judged: Trouble | None = None
        self._tidied: MotionTable | None = None
        self._saved_at = clock()
        self._errand: Future[None] | None = None
        self._ever_named: set[Path] = set()

    def __call__(self) -> None:
        """Called often, on the socket's thread. The work itself goes to the loader's."""
        loader, controller = self._loader, self._loader.controller
        if (trouble := controller.trouble) and trouble is not self._judged:
            self._judged = trouble
            if entry := way_back.fails_probation(loader, trouble):
                self._queue.submit(
                    Change([entry.role]), lambda c: way_back.withdraw(loader, c, entry, trouble)
                )
        if self._errand:
            if not self._errand.done():
                return
            self._errand.result()  # a fault here is duckboard's own, and must not pass unseen
        if controller.offered is not self._tidied or (controller.offered and loader.holds_unused()):
            self._tidied = controller.offered
            self._errand = self._worker.submit(self._tidy)
        elif self._clock() - self._saved_at >= _SAVE_PERIOD_S:
            self._saved_at = self._clock()
            self._errand = self._worker.submit(self.save)
        elif self._gate.idle_s > HELPER_IDLE_S and not self._may_need_gate():
            self._errand = self._worker.submit(self._gate.stop_helper)

    def save(self) -> None:
        self._loader.history.count()
        self._loader.history.save()

    def _may_need_gate(self) -> bool:
        """The way back from a failed probation must not depend on a process that starts then."""
        entries = (entry for each in self._loader.history.entries.values() for entry in each)
        return bool(self._queue.unfinished) or any(map(way_back.on_probation, entries))

    def _tidy(self) -> None:
        loader, history = self._loader, self._loader.history
        loader.forget_unused()
        self._trials.keep_copies()
        entries = [entry for each in history.entries.values() for entry in each]
        self._ever_named |= {Path(entry.path) for entry in entries if entry.path}
        # A config that cannot be read may name any copy.
        with contextlib.suppress(Fault, OSError):
            prune_store(loader.state_dir, self._needed(), self._ever_named)

    def _needed(self) -> set[Path]:
        """What runs, what the config on disk names, and what is next in line."""
        loader, history = self._loader, self._loader.history
        config = read_config(loader.config_file)
        if config.upper_fault:
            raise config.upper_fault
        policy = config.settings.policy
        names = [getattr(policy, slot) for slot in SLOTS] + [each.path for each in policy.skill]
        entries = *map(history.running, history.entries), *history.ways_back()
        names += [entry.path for entry in entries if entry]
        for slots in loader.slots, loader.running:
            names += [outcome.choice.path for outcome in slots.outcomes.values()]
        return {loader.slots.plan.folder / name for name in names if name}

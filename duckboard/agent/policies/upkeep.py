"""What is done unasked: probation, saving the time driven, and freeing disk and memory."""

import contextlib
import itertools
from collections.abc import Callable
from concurrent.futures import Executor, Future

from duckboard.agent.policies.changes import Changes
from duckboard.agent.policies.manager import Manager
from duckboard.agent.policies.probation import on_probation
from duckboard.agent.policies.queue import Change
from duckboard.config.layers import read_config
from duckboard.config.settings import SLOTS
from duckboard.control.motions import MotionTable
from duckboard.control.phases import Trouble
from duckboard.errors import Fault
from duckboard.slots.store import digests_in_store, prune_store

_SAVE_PERIOD_S = 60  # a power cut loses at most this much of the time driven
RETRY_PERIOD_S = 2  # while a full disk keeps something unsaved
HELPER_IDLE_S = 30  # the gate's helper is a quarter of the agent's memory, and loads are rare


class Upkeep:
    def __init__(
        self, manager: Manager, changes: Changes, worker: Executor, clock: Callable[[], float]
    ) -> None:
        self._manager, self._changes, self._worker, self._clock = manager, changes, worker, clock
        self._judged: Trouble | None = None
        self._tidied: MotionTable | None = None
        self._saved_at = clock()
        self._task: Future[None] | None = None
        self._ever_loaded: set[str] = set()

    def __call__(self) -> None:
        """Called often, on the socket's thread. The work itself goes to the manager's."""
        manager, changes = self._manager, self._changes
        controller, gate = manager.controller, manager.opener.gate
        if (trouble := controller.trouble) and trouble is not self._judged:
            self._judged = trouble
            if failed := manager.probation.failed_by(trouble):
                changes.queue.submit(
                    Change([failed.slot]), lambda each: changes.withdraw(each, failed, trouble.text)
                )
        if self._task:
            if not self._task.done():
                return
            self._task.result()  # a fault here is duckboard's own, and must not pass unseen
        offered, period_s = controller.offered, _SAVE_PERIOD_S
        if manager.has_unsaved:
            period_s = RETRY_PERIOD_S
        if self._clock() - self._saved_at >= period_s:
            self._saved_at = self._clock()
            self._task = self._worker.submit(manager.save)
        elif offered is not self._tidied or (offered and manager.holds_unused()):
            self._tidied = offered
            self._task = self._worker.submit(self._tidy)
        elif gate.idle_s > HELPER_IDLE_S and not (
            changes.queue.unfinished or self._any_on_probation()
        ):
            self._task = self._worker.submit(gate.stop_helper)
        elif not gate.has_helper and self._any_on_probation():
            self._task = self._worker.submit(gate.prepare)

    def _any_on_probation(self) -> bool:
        """A withdrawal must not depend on a process that has yet to start."""
        return any(map(on_probation, itertools.chain(*self._manager.history.records.values())))

    def _tidy(self) -> None:
        manager = self._manager
        manager.forget_unused()
        records = itertools.chain(*manager.history.records.values())
        self._ever_loaded |= {record.digest for record in records if record.digest}
        # A config that cannot be read may name any copy.
        with contextlib.suppress(Fault, OSError):
            prune_store(manager.state_dir, self._needed(), self._ever_loaded)

    def _needed(self) -> set[str]:
        """The digests of what runs, what the config on disk names, and what is next in line."""
        manager = self._manager
        config = read_config(manager.config_file)
        if config.upper_fault:
            raise config.upper_fault
        policy = config.settings.policy
        names = [getattr(policy, slot) for slot in SLOTS] + [each.path for each in policy.skill]
        files = [manager.slots.plan.folder / name for name in names if name]
        digests = {record.digest for record in manager.history.needed() if record.digest}
        return digests | set(manager.opener.networks) | digests_in_store(files, manager.state_dir)

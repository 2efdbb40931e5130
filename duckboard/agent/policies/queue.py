"""One thread takes the changes in turn. Each has a number, under which its end can be asked for."""

import asyncio
import logging
import random
from collections.abc import Callable, Collection
from concurrent.futures import Executor, Future

from msgspec import Struct, field

from duckboard.errors import Fault, InstallationFault, Notice
from duckboard.model.errors import PolicyFault
from duckboard.slots.history_file import SlotRecord

log = logging.getLogger(__name__)
# The stock updater waits 2 s for an answer.
ANSWER_WITHIN_S = 1.0
_MOST_REMEMBERED = 64


class Change(Struct, eq=False):
    """How one request is getting on. The manager's thread writes it, and the socket's reads it."""

    slots: Collection[str] = ()
    failure_text: str = "a change failed"
    progress: str = "waiting for an earlier change"
    validated: bool = False
    """Its file passed validation. As in robotd, a later fault of the file shows in its slot."""
    on_twin: bool = False
    needless: bool = False
    """What it asked for was already so."""
    reason: Notice | None = None
    warnings: list[Notice] = field(default_factory=list)
    fault: Fault | None = None
    installed: SlotRecord | None = None
    """What it put into its one slot."""
    answered_early: bool = False
    """Its client was told that it is accepted, so as not to keep it waiting."""
    accepted: Future[None] = field(default_factory=Future)
    ended: Future[None] = field(default_factory=Future)

    def accept(self) -> None:
        if not self.accepted.done():
            self.accepted.set_result(None)


class ChangeQueue:
    def __init__(self, worker: Executor, on_failure: Callable[[Change], None]) -> None:
        """`on_failure` shows a fault that came too late to be the answer."""
        self._worker, self._on_failure = worker, on_failure
        self.changes: dict[int, Change] = {}
        # A number from before a restart must not name a change after it.
        self._number = random.randrange(1 << 30)

    @property
    def unfinished(self) -> list[Change]:
        return [change for change in self.changes.values() if not change.ended.done()]

    def submit(self, change: Change, work: Callable[[Change], None]) -> int:
        number = self.add(change)
        self._worker.submit(self.carry_out, change, work)
        return number

    def add(self, change: Change) -> int:
        """From now on it is pending. The caller must `carry_out` its work."""
        ended = [number for number, each in self.changes.items() if each.ended.done()]
        for number in ended[:-_MOST_REMEMBERED]:
            del self.changes[number]
        self._number += 1
        self.changes[self._number] = change
        return self._number

    async def acceptance(self, change: Change) -> None:
        """Wait until it is accepted, or raise its refusal. No answer waits for a trial."""
        verdict = asyncio.wrap_future(change.accepted)
        while not (await asyncio.wait([verdict], timeout=ANSWER_WITHIN_S))[0]:
            if change.validated or any(each.on_twin for each in self.unfinished):
                change.answered_early = True
                if not change.accepted.done():
                    verdict.add_done_callback(lambda late: late.cancelled() or late.exception())
                    return
        await verdict

    def carry_out(self, change: Change, work: Callable[[Change], None]) -> None:
        change.progress = "checking the file"
        try:
            work(change)
        except Fault as fault:
            change.fault = fault.without_traceback()
        except Exception as error:
            log.exception("a change of policies failed")
            change.fault = InstallationFault(
                f"a change failed inside duckboard: {error!r}",
                expected="a change that applies, or is refused with a reason",
                found="a fault in duckboard itself, whose trace is in the log",
                fix="send the log to whoever supplied this release",
            )
        try:
            if change.validated and isinstance(change.fault, PolicyFault):
                change.accept()
            if change.fault and not change.accepted.done():
                change.accepted.set_exception(change.fault)
                if change.answered_early:
                    self._on_failure(change)
            elif change.fault:
                self._on_failure(change)
        finally:
            change.accept()
            change.ended.set_result(None)

"""Keeps the vet book. One thread of its own counts, reads and writes, so nothing else waits."""

import asyncio
import logging
import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from duckboard import __version__, robot
from duckboard.agent.loop.tick import Loop
from duckboard.agent.rpc.routes import method
from duckboard.agent.vetbook.wear import WearCounter
from duckboard.bodies.body import Body
from duckboard.errors import Fault, Notice
from duckboard.protocol import params
from duckboard.protocol.answers import ACCEPTED, Intent, accepted, refused
from duckboard.protocol.vetbook import Vetbook
from duckboard.recording import vetbook
from duckboard.recording.vetbook import Book

log = logging.getLogger(__name__)
T = TypeVar("T")
COUNT_S = 2.0
SAVE_S = 60.0
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def kept_at(state_dir: Path, body: Body) -> Path | None:
    """None keeps the book in memory."""
    return vetbook.book_to_keep(state_dir, body.real and not body.pseudo_terminal)


class VetbookKeeper:
    """What is new waits here, and is added to the file as it then is: commands write it too."""

    def __init__(self, loop: Loop, body: Body, state_dir: Path) -> None:
        self._loop, self._body, self._state_dir = loop, body, state_dir
        self._counter = WearCounter(loop)
        self._worker = ThreadPoolExecutor(1, "vetbook")
        self._work: Future[object] | None = None
        self._unsaved: Book = {}
        self._unsaved_events: Book = {"events": []}
        self._last_stop = 0
        self._start_is_saved = False
        self._in_memory = vetbook.new_book()
        self._count_at = self._save_at = loop.clock()
        self._error: str | None = None

    def watch(self) -> None:
        now = self._loop.clock()
        # A stop is saved at once, since the board may power off next.
        stopped = bool(self._loop.controller.stops_after(self._last_stop))
        if (now < self._count_at and not stopped) or (self._work and not self._work.done()):
            return
        self._count_at = now + COUNT_S
        if saving := stopped or now >= self._save_at:
            self._save_at = now + SAVE_S
        self._work = self._worker.submit(self._save if saving else self._count)

    def close(self) -> None:
        if self._work:
            self._work = None
            self._worker.submit(self._save)
        self._worker.shutdown()

    @method("robot.vetbook")
    async def book(self, _: params.NoParams) -> Vetbook:
        return Vetbook.read(await self._on_worker(self._current))

    @method("robot.vetbookNote")
    async def note(self, note: params.Note) -> Intent:
        """Saved at once: its writer may switch the robot off next."""
        try:
            text = vetbook.checked_note(note.text)
        except Fault as fault:
            return refused(fault)
        if error := await self._on_worker(lambda: self._save(text)):
            return refused(Notice("vetbook.not_saved", error))
        if kept_at(self._state_dir, self._body):
            return ACCEPTED
        text = "this is no robot, so the book lasts until the agent stops: give it a --state-dir"
        return accepted(Notice("vetbook.in_memory", text))

    @method("robot.vetbookTally")
    async def tally(self, tally: params.Tally) -> Intent:
        life = {name: dict(values or {}) for name, values in structs.asdict(tally).items()}
        await self._on_worker(lambda: vetbook.merge(self._unsaved, {"life": life}))
        return ACCEPTED

    async def _on_worker(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._worker.submit(work))

    def _count(self) -> None:
        vetbook.merge(self._unsaved, self._counter.take())
        for stop in self._loop.controller.stops_after(self._last_stop):
            self._last_stop, self._save_at = stop.number, -math.inf
            vetbook.add_event(self._unsaved_events, "stop", stop.text)

    def _current(self) -> Book:
        self._count()
        path = kept_at(self._state_dir, self._body)
        # A book that cannot be read raises: a blank one would pass for the robot's history.
        saved = vetbook.book_file(path).read() if path else None
        book = saved or deepcopy(self._in_memory)
        self._add_unsaved(book)
        return book

    def _save(self, note: str | None = None) -> str | None:
        """Returns why it could not. What was counted then waits for the next try."""

        def change(book: Book) -> None:
            self._add_unsaved(book)
            if note:
                vetbook.add_event(book, "note", note)

        self._count()
        try:
            if not (path := kept_at(self._state_dir, self._body)):
                change(self._in_memory)
            elif damage := vetbook.update_book(path, change):
                log.warning("%s", damage)
        except (Fault, OSError, ValueError) as error:
            text = f"the vet book cannot be saved: {error}"
            if not self._error:
                log.warning("%s", text)
            self._error = text
        else:
            self._unsaved, self._start_is_saved, self._error = {}, True, None
            self._unsaved_events["events"].clear()
        return self._error

    def _add_unsaved(self, book: Book) -> None:
        if not self._start_is_saved:
            _add_start(book)
        vetbook.append_events(book, self._unsaved_events["events"])
        vetbook.merge(book["life"], self._unsaved.get("life", {}))
        for servo_id, wear in self._unsaved.get("wear", {}).items():
            vetbook.merge(vetbook.motor(book, int(servo_id))["wear"], wear)
        status = self._body.bus_status
        for servo_id, identity in dict(status.servos if status else {}).items():
            if servo_id in robot.SERVO_IDS:
                record = vetbook.motor(book, servo_id)
                known = record["identity"] if isinstance(record["identity"], dict) else {}
                record["identity"] = known | structs.asdict(identity)
        book["last_volts"] = self._counter.volts or book["last_volts"]


def _add_start(book: Book) -> None:
    life, before, version = book["life"], book["last_version"], f"duckboard {__version__}"
    boot_id = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else ""
    life["starts"] += 1
    life["boots"] += not boot_id or boot_id != book["last_boot_id"]
    if before and before != version:
        life["updates"] += 1
        vetbook.add_event(book, "update", f"changed from {before} to {version}")
    book.update(last_boot_id=boot_id, last_version=version)

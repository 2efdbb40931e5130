"""Takes a policy's files over the socket, since only root may write to the store.

Pieces go to files without a name, so a cut link or a power cut leaves no half file. A stored copy
that its connection did not ask to keep is removed again, unless a slot has taken it.
"""

import asyncio
import base64
import contextlib
import shutil
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import IO

from msgspec import Struct, field

from duckboard.agent.policies.manager import Manager
from duckboard.agent.rpc.routes import Connection, method
from duckboard.errors import Fault, RobotFault
from duckboard.files import MIB, make_folder
from duckboard.model.errors import ChangedPolicy
from duckboard.model.file import read_model
from duckboard.model.side_files import MAX_MODEL_BYTES
from duckboard.protocol import uploads
from duckboard.protocol.answers import ACCEPTED, Intent, Saved, refused
from duckboard.slots.store import StoredCopy, add_copy

_MOST_BYTES = MAX_MODEL_BYTES + MIB  # and a manifest
_MOST_FILES = 256
_MOST_UPLOADS = 3  # past this the oldest goes: its link may have died without a word
_TIDYING_S = 2  # an answer does not wait longer than this, as behind a trial


class BadUpload(Fault):
    code = "upload.invalid"

    def __init__(self, expected: str, found: str) -> None:
        message = f"the upload has {found}, expected {expected}"
        super().__init__(message, expected=expected, found=found, fix="send it again")


class CannotStore(RobotFault):
    code = "upload.cannot_store"


class _Upload(Struct, eq=False):
    files: dict[str, IO[bytes]] = field(default_factory=dict)
    size: int = 0
    copy: StoredCopy | None = None


class UploadMethods:
    """Uploads have a thread of their own, since a trial can hold the manager's for a while."""

    def __init__(self, manager: Manager, managers_thread: Executor) -> None:
        self._manager, self._managers_thread = manager, managers_thread
        self._state_dir = manager.state_dir
        self._worker = ThreadPoolExecutor(1, "uploads")
        self._uploads: dict[Connection, _Upload] = {}
        self._unsettled: set[_Upload] = set()
        self._store_lock = threading.Lock()

    @method("duckboard.upload")
    async def upload(self, piece: uploads.Upload, sender: Connection) -> Intent:
        return await self._in_turn(sender, lambda: self._append(sender, piece))

    @method("duckboard.store")
    async def store(self, request: uploads.Store, sender: Connection) -> Intent:
        return await self._in_turn(sender, lambda: self._store(sender, request))

    @method("duckboard.endUpload")
    async def end_upload(self, request: uploads.EndUpload, sender: Connection) -> Intent:
        ending = self._worker.submit(self._end, sender, keep=request.keep)
        if (settling := await asyncio.wrap_future(ending)) and not request.keep:
            await asyncio.wait([asyncio.wrap_future(settling)], timeout=_TIDYING_S)
        return ACCEPTED

    async def _in_turn(self, sender: Connection, work: Callable[[], Intent]) -> Intent:
        sender.on_close.add(self._hung_up)
        return await asyncio.wrap_future(self._worker.submit(self._attempt, work, sender))

    def _hung_up(self, sender: Connection) -> None:
        with contextlib.suppress(RuntimeError):  # the agent is stopping
            self._worker.submit(self._end, sender)

    def _attempt(self, work: Callable[[], Intent], sender: Connection) -> Intent:
        try:
            return work()
        except Fault as fault:
            why = fault
        except OSError as error:
            why = CannotStore(
                f"the policy cannot be stored: {error.strerror}",
                expected="a writable state folder with room",
                found=str(error),
                fix="free some space on the robot",
                path=self._state_dir,
            )
        self._end(sender)
        return refused(why)

    def _append(self, sender: Connection, piece: uploads.Upload) -> Intent:
        name = PurePosixPath(piece.name)
        if (
            name.is_absolute()
            or ".." in name.parts
            or not (name.parts and piece.name.isprintable())
        ):
            raise BadUpload("a name inside the model's folder", f"the name {piece.name!r:.200}")
        try:
            data = base64.b64decode(piece.data, validate=True)
        except ValueError:
            raise BadUpload("base64", "other data") from None
        upload = self._uploads.setdefault(sender, _Upload())
        if len(self._uploads) > _MOST_UPLOADS:
            self._end(next(iter(self._uploads)))
        if piece.name not in upload.files:
            make_folder(self._state_dir)
            upload.files[piece.name] = tempfile.TemporaryFile(dir=self._state_dir)  # noqa: SIM115
        upload.size += upload.files[piece.name].write(data)
        if upload.size > _MOST_BYTES or len(upload.files) > _MOST_FILES:
            most = f"at most {_MOST_BYTES:,} bytes in {_MOST_FILES} files"
            raise BadUpload(most, f"{upload.size:,} bytes in {len(upload.files)} files")
        return ACCEPTED

    def _store(self, sender: Connection, request: uploads.Store) -> Intent:
        upload = self._uploads.get(sender)
        if not upload or upload.copy or request.name not in upload.files:
            raise BadUpload("a file that was sent and is not stored", f"no {request.name!r:.200}")
        # Always the same folder, so that what a power cut left there goes with the next upload.
        folder = self._state_dir / "incoming"
        shutil.rmtree(folder, ignore_errors=True)
        try:
            for name, file in upload.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                file.seek(0)
                with (folder / name).open("wb") as named:
                    shutil.copyfileobj(file, named)
            if (digest := read_model(folder / request.name).digest) != request.digest:
                raise ChangedPolicy(
                    f"{request.name} changed on its way to the robot",
                    expected=f"digest {request.digest:.64}",
                    found=f"digest {digest}",
                    fix="wait until the export has finished, then load it again",
                )
            with self._store_lock:
                upload.copy = copy = add_copy(folder / request.name, self._state_dir)
                self._unsettled.add(upload)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        return Saved(accepted=True, path=str(copy.path))

    def _end(self, sender: Connection, *, keep: bool = False) -> Future[None] | None:
        if not (upload := self._uploads.pop(sender, None)):
            return None
        for file in upload.files.values():
            with contextlib.suppress(OSError):  # a full disk refuses the last of its buffer
                file.close()
        # On the manager's thread, so that a load of the copy has ended by then.
        return self._managers_thread.submit(self._settle, upload, keep) if upload.copy else None

    def _settle(self, upload: _Upload, keep: bool) -> None:
        with self._store_lock:
            self._unsettled.remove(upload)
            if upload.copy and not (keep or self._is_wanted(upload.copy.path.parent)):
                upload.copy.discard()

    def _is_wanted(self, folder: Path) -> bool:
        choices = self._manager.slots.plan.choices.values()
        wanted = [choice.path for each in choices for choice in each]
        wanted += [other.copy.path for other in self._unsettled if other.copy]
        needed = {record.digest for record in self._manager.history.needed()}
        return folder.name in needed or any(path and folder in path.parents for path in wanted)

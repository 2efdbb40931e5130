"""`gate-verdicts.json`: the files that have passed the gate here, so that they need no child again.

It keeps only what takes onnxruntime to find out. All else is read from the file and its manifest
each time. Losing it costs one slower start, so whatever is in doubt is forgotten.
"""

import contextlib
import hashlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from duckboard import __version__
from duckboard.errors import Fault
from duckboard.files import MIB, make_folder, read_regular, sync_folder
from duckboard.model.file import Model, parse_model
from duckboard.model.side_files import MAX_MODEL_BYTES
from duckboard.policy.processor import cpu_lists_readable, cpu_name
from duckboard.policy.runtime import import_runtime

T = TypeVar("T")
Kind = Literal["policy", "detector"]

FILE_NAME = "gate-verdicts.json"
MAX_FILES = 128


class KnownFile(Struct, frozen=True):
    kind: Kind
    digest: str
    main_digest: str
    """Without the side files, so that unknown bytes are recognised before they are parsed."""
    recurrent: bool = False
    memory_bytes: Annotated[int, Meta(ge=0, le=2**53)] = 0


class Verdicts(Struct, frozen=True):
    installation: str
    runtime: str
    files: Annotated[tuple[KnownFile, ...], Meta(max_length=MAX_FILES)]
    """The one that was used last comes last."""


class _Document(Struct, frozen=True):
    schema_version: Literal[1]
    checksum: str
    verdicts: Verdicts


def encode_verdicts(verdicts: Verdicts) -> bytes:
    return msgspec.json.encode(_Document(1, _checksum(verdicts), verdicts))


def decode_verdicts(content: bytes) -> Verdicts | None:
    """None for a damaged file, or one of another format."""
    try:
        document = msgspec.json.decode(content, type=_Document)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return None
    return document.verdicts if document.checksum == _checksum(document.verdicts) else None


class KnownFiles:
    """One thread at a time may use it."""

    def __init__(self, state_dir: Path) -> None:
        self._path, self._aside = state_dir / FILE_NAME, state_dir / f".{FILE_NAME}.aside"
        self._installation = installation_digest()
        self.runtime = ""
        """The version of the onnxruntime that the files passed on."""
        self.files: tuple[KnownFile, ...] = ()
        with contextlib.suppress(Fault):
            stored = decode_verdicts(read_regular(self._path, MIB))
            if stored and stored.installation == self._installation:
                self.runtime, self.files = stored.runtime, stored.files

    def recall(self, path: Path, kind: Kind) -> tuple[Model, KnownFile] | None:
        """The model at `path`, if these very bytes have passed."""
        if not (files := [each for each in self.files if each.kind == kind]):
            return None
        with contextlib.suppress(Fault):  # the gate will say what is wrong
            data = read_regular(path, MAX_MODEL_BYTES)
            main_digest = hashlib.sha256(data).hexdigest()
            if any(each.main_digest == main_digest for each in files):
                model = parse_model(data, path, main_digest=main_digest)
                return next(((model, each) for each in files if each.digest == model.digest), None)
        return None

    def open_known(self, digest: str, open_file: Callable[[], T]) -> T | None:
        """Open a recalled file in this process. After None, it must go through the gate again.

        The verdicts are moved aside meanwhile, so a crash or a hang leaves none for the next start.
        """
        used = tuple(each for each in self.files if each.digest == digest)
        others = tuple(each for each in self.files if each.digest != digest)
        if not used:
            return None
        try:
            self._path.replace(self._aside)
            sync_folder(self._path.parent)  # an owner ends a hang with the power switch
            if import_runtime().__version__ == self.runtime:
                opened = open_file()
                self.files = others + used
                with contextlib.suppress(OSError):
                    self._aside.replace(self._path)
                return opened
            others = ()
        except (Fault, OSError):
            pass
        self._save(others)
        return None

    def remember(self, file: KnownFile) -> None:
        """For a file that has passed the gate, and has then been opened in this process."""
        runtime = import_runtime().__version__
        kept = self.files if runtime == self.runtime else ()
        others = (each for each in kept if (each.kind, each.digest) != (file.kind, file.digest))
        self.runtime = runtime
        self._save((*others, file)[-MAX_FILES:])

    def _save(self, files: tuple[KnownFile, ...]) -> None:
        """With no sync, which a load would wait for. The checksum shows what a power cut tore."""
        self.files = files
        content = encode_verdicts(Verdicts(self._installation, self.runtime, files))
        with contextlib.suppress(OSError):  # a full or read-only disk
            make_folder(self._path.parent)
            self._aside.unlink(missing_ok=True)
            self._aside.write_bytes(content)
            self._aside.replace(self._path)


def installation_digest() -> str:
    """Of all that a verdict depends on but the file. It does not import the runtime."""
    machine = [cpu_name(), cpu_lists_readable()]
    stamps = [_stamps("onnxruntime", "capi"), _stamps("numpy")]
    return hashlib.sha256(ascii([__version__, sys.version, machine, stamps]).encode()).hexdigest()


def _stamps(package: str, *subfolders: str) -> list[tuple[str, int, int, int]]:
    """Sizes and times, which change when a package is replaced even by one of its own version."""
    spec, stamps = importlib.util.find_spec(package), []
    if not (spec and spec.origin):
        return []
    for folder in ("", *subfolders):
        with contextlib.suppress(OSError), os.scandir(Path(spec.origin).parent / folder) as entries:
            for entry in filter(os.DirEntry.is_file, entries):
                status = entry.stat()
                stamps.append((entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return sorted(stamps)


def _checksum(verdicts: Verdicts) -> str:
    return hashlib.sha256(msgspec.json.encode(verdicts)).hexdigest()

"""The one store: a copy of each policy under its digest, which outlives the file it came from."""

import contextlib
import hashlib
import os
import re
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from duckboard.errors import Blame, Fault
from duckboard.files import MIB, make_folder, read_regular, write_atomically
from duckboard.model.errors import ChangedPolicy, PolicyFault
from duckboard.model.file import read_model
from duckboard.model.manifest import MANIFEST_NAME, read_manifest

_LARGEST_FILE = 64 * MIB
# Of the copies that nothing needs, the newest stay.
MOST_SPARE_COPIES = 10
_MOST_SPARE_BYTES = 128 * MIB
_UNCLAIMED_S = 600  # for this long, a new copy's load may still be on its way
_DIGEST = re.compile("[0-9a-f]{64}")


def store_of(state_dir: Path) -> Path:
    return state_dir / "store"


def digest_and_files(path: Path) -> tuple[str, list[str]]:
    """The names, from the model's folder, of all that a copy of it needs."""
    model = read_model(path)
    if not path.name.isprintable():
        raise PolicyFault(
            "has a name that a config cannot hold",
            expected="a name in UTF-8, with no control characters",
            found=ascii(path.name),
            fix="rename the file",
            path=path,
        )
    names = [path.name, *model.side_files]
    if manifest := read_manifest(path.parent):
        manifest.check(path.name)
        names.append(MANIFEST_NAME)
    return model.digest, names


class StoredCopy(Struct, frozen=True):
    path: Path
    is_new: bool

    def discard(self) -> None:
        """Remove it, unless it was there before."""
        if self.is_new:
            shutil.rmtree(self.path.parent, ignore_errors=True)


def add_copy(path: Path, state_dir: Path) -> StoredCopy:
    digest, names = digest_and_files(path)
    folder, claims = store_of(state_dir) / digest, _manifest_bytes(path.parent)
    # Another slot may run the same model from there, under the manifest that it came with.
    if folder.exists() and _manifest_bytes(folder) != claims:
        folder /= hashlib.sha256(claims).hexdigest()[:12]
    copy = StoredCopy(folder / path.name, is_new=not folder.exists())
    try:
        for name in names:
            write_atomically(folder / name, read_regular(path.parent / name, _LARGEST_FILE))
        if (copied := read_model(copy.path).digest) != digest:
            raise ChangedPolicy(
                "changed while it was copied",
                expected=f"digest {digest}",
                found=f"digest {copied}",
                fix="wait until the export has finished, then load it again",
                path=path,
            )
    except (Fault, OSError):
        copy.discard()
        raise
    return copy


@contextlib.contextmanager
def stored_copy(path: Path, state_dir: Path) -> Iterator[Path]:
    """The copy's path. If the block fails, a copy that was not there before is removed."""
    copy = add_copy(path, state_dir)
    try:
        yield copy.path
    except (Fault, OSError) as error:
        # A daemon that fell silent may have saved the path, so then the copy must stay.
        if not (isinstance(error, Fault) and error.blame is Blame.ROBOT):
            copy.discard()
        raise


def keep_copy(path: Path, digest: str, state_dir: Path) -> None:
    """Store the file, if it still has this digest and there is room."""
    with contextlib.suppress(Fault, OSError):
        if not _find_copy(path, digest, state_dir) and read_model(path).digest == digest:
            add_copy(path, state_dir)


def find_bytes(path: Path, digest: str, state_dir: Path) -> Path | None:
    """`path` if it still has this digest, or else the copy that has."""
    for file in filter(None, (path, _find_copy(path, digest, state_dir))):
        with contextlib.suppress(Fault):
            if read_model(file).digest == digest:
                return file
    return None


def _find_copy(path: Path, digest: str, state_dir: Path) -> Path | None:
    files = (store_of(state_dir) / digest).rglob("*") if _DIGEST.fullmatch(digest) else ()
    return next((file for file in files if file.name == path.name), None)


def merge_old_store(state_dir: Path) -> None:
    """Release 0.2.0 kept its copies of running files in a second store."""
    with contextlib.suppress(OSError):
        for folder in store_of(state_dir / "running").glob("*"):
            target = store_of(state_dir) / folder.name
            target /= "running" if target.exists() else ""
            if not target.exists():
                make_folder(target.parent)
                folder.rename(target)
        shutil.rmtree(state_dir / "running")


def prune_store(state_dir: Path, needed: Collection[str], claimed: Collection[str]) -> None:
    """Remove old copies, but for the `needed` digests. The `claimed` ones have had their load."""
    spare = [
        (folder.stat().st_mtime, folder)
        for folder in store_of(state_dir).glob("*")
        if _DIGEST.fullmatch(folder.name) and folder.name not in needed
    ]
    size = 0
    for count, (copied_at, folder) in enumerate(sorted(spare, reverse=True), 1):
        size += sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        awaited = folder.name not in claimed and abs(time.time() - copied_at) < _UNCLAIMED_S
        if (count > MOST_SPARE_COPIES or size > _MOST_SPARE_BYTES) and not awaited:
            shutil.rmtree(folder, ignore_errors=True)


def digests_in_store(files: Iterable[Path], state_dir: Path) -> set[str]:
    """Of those `files` that are stored copies."""
    store, digests = os.path.realpath(store_of(state_dir)), set[str]()
    for file in files:
        # A path outside the store names no copy. Nor does one that no file can have, as with a NUL.
        with contextlib.suppress(ValueError):
            digests.update(Path(os.path.realpath(file)).relative_to(store).parts[:1])
    return digests


def _manifest_bytes(folder: Path) -> bytes:
    file = folder / MANIFEST_NAME
    return read_regular(file, _LARGEST_FILE) if file.is_file() else b""

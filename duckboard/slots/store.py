"""Keeps a copy of a policy under its digest, so that an override outlives `/tmp`."""

import contextlib
import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from duckboard.errors import Blame, Fault
from duckboard.files import MIB, read_regular, write_atomically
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


@contextlib.contextmanager
def stored_copy(path: Path, state_dir: Path) -> Iterator[Path]:
    """The copy's path. If the block fails, a copy that was not there before is removed."""
    digest, names = digest_and_files(path)
    folder, claims = store_of(state_dir) / digest, _manifest_bytes(path.parent)
    # Another slot may run the same model from there, under the manifest that it came with.
    if folder.exists() and _manifest_bytes(folder) != claims:
        folder /= hashlib.sha256(claims).hexdigest()[:12]
    is_new = not folder.exists()
    try:
        for name in names:
            write_atomically(folder / name, read_regular(path.parent / name, _LARGEST_FILE))
        if (copied := read_model(folder / path.name).digest) != digest:
            raise ChangedPolicy(
                "changed while it was copied",
                expected=f"digest {digest}",
                found=f"digest {copied}",
                fix="wait until the export has finished, then load it again",
                path=path,
            )
        yield folder / path.name
    except (Fault, OSError) as error:
        # A daemon that fell silent may have saved the path, so then the copy must stay.
        if is_new and not (isinstance(error, Fault) and error.blame is Blame.ROBOT):
            shutil.rmtree(folder, ignore_errors=True)
        raise


def prune_store(state_dir: Path, needed: Iterable[Path], claimed: Iterable[Path]) -> None:
    """Remove old copies, but for the files in `needed`. Those in `claimed` have had their load."""
    store = store_of(state_dir)
    needed_digests, claimed_digests = _digests(store, needed), _digests(store, claimed)
    spare = [
        (folder.stat().st_mtime, folder)
        for folder in store.glob("*")
        if _DIGEST.fullmatch(folder.name) and folder.name not in needed_digests
    ]
    size = 0
    for count, (copied_at, folder) in enumerate(sorted(spare, reverse=True), 1):
        size += sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        awaited = folder.name not in claimed_digests and abs(time.time() - copied_at) < _UNCLAIMED_S
        if (count > MOST_SPARE_COPIES or size > _MOST_SPARE_BYTES) and not awaited:
            shutil.rmtree(folder, ignore_errors=True)


def _digests(store: Path, files: Iterable[Path]) -> set[str]:
    real_store, digests = os.path.realpath(store), set[str]()
    for file in files:
        # A path outside the store names no copy. Nor does one that no file can have, as with a NUL.
        with contextlib.suppress(ValueError):
            digests.update(Path(os.path.realpath(file)).relative_to(real_store).parts[:1])
    return digests


def _manifest_bytes(folder: Path) -> bytes:
    file = folder / MANIFEST_NAME
    return read_regular(file, _LARGEST_FILE) if file.is_file() else b""

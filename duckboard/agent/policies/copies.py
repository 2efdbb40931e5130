"""Copies of the policies that run from outside the store, where an export may overwrite them."""

import glob
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from duckboard.agent.policies.loader import Loader
from duckboard.errors import Fault
from duckboard.slots.history_file import Entry
from duckboard.slots.store import store_of, stored_copy

_FOLDER = "running"


def keep(loader: Loader, known: Mapping[str, Path]) -> dict[str, Path]:
    """The copy of each running file, by digest. A copy stays while an undo may need it."""
    folder, copies = loader.state_dir / _FOLDER, dict[str, Path]()
    for outcome in loader.slots.outcomes.values():
        path, network = outcome.choice.path, outcome.opened
        if path and network and not path.is_relative_to(store_of(loader.state_dir)):
            digest = network.digest
            copy = known.get(digest) or _find(path, digest, folder) or _copy(path, digest, folder)
            copies |= {digest: copy} if copy else {}
    earlier = {entry.digest for entry in loader.history.ways_back() if not entry.is_default}
    for old in store_of(folder).glob("*"):
        if old.name not in copies and old.name not in earlier:
            shutil.rmtree(old, ignore_errors=True)
    return copies


def rescue(entry: Entry, state_dir: Path) -> Entry | None:
    """`entry` with its file in the store, if a copy was kept while it ran."""
    if entry.is_default or not (entry.path and entry.digest):
        return None
    kept = _find(Path(entry.path), entry.digest, state_dir / _FOLDER)
    if not (stored := kept and _copy(kept, entry.digest, state_dir)):
        return None
    if entry.skill and entry.override is None:
        return replace(
            entry, path=str(stored), skill=structs.replace(entry.skill, path=str(stored))
        )
    return replace(entry, path=str(stored), override=str(stored))


def _find(path: Path, digest: str, folder: Path) -> Path | None:
    for place in store_of(folder).glob("*"):
        if place.name == digest and path.name:
            return next(place.glob(f"**/{glob.escape(path.name)}"), None)
    return None


def _copy(path: Path, digest: str, folder: Path) -> Path | None:
    try:
        with stored_copy(path, folder) as copy:
            return copy if copy.is_relative_to(store_of(folder) / digest) else None
    except (Fault, OSError):
        return None  # at worst, a trial has nothing to compare with, or an undo goes further back

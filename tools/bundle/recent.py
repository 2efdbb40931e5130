"""A cache for what every edit makes stale: each bundle is 200 MB, so old ones must go."""

import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from tools.host.cache import cached

_KEEP_S = 3600  # longer than any test run that may still be reading one


def cached_recent(name: str, inputs: Iterable[str | bytes], fill: Callable[[Path], object]) -> Path:
    """As `cached`, and removes other folders of that name which nobody has asked for lately."""
    folder = cached(name, inputs, fill)
    # `cached` rewrites a folder's lock file at every request, so that file's age is the folder's.
    for lock in folder.parent.glob(f"{name}-{'?' * 12}.lock"):
        if lock.stem != folder.name and _is_old(lock):
            lock.with_suffix(".finished").unlink(missing_ok=True)
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
            lock.unlink(missing_ok=True)
    return folder


def _is_old(file: Path) -> bool:
    try:
        return time.time() - file.stat().st_mtime > _KEEP_S
    except FileNotFoundError:  # another process has just removed it
        return False

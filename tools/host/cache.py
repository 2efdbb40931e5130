"""Folders that are slow to make, kept under `build/cache` by a digest of their inputs."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("DUCKBOARD_CACHE", CHECKOUT / "build" / "cache")).resolve()


def cached(name: str, inputs: Iterable[str | bytes], fill: Callable[[Path], object]) -> Path:
    """The folder that `fill` makes from `inputs`. It is filled once, however many ask at once."""
    digest = hashlib.sha256(repr(list(inputs)).encode()).hexdigest()[:12]
    folder = CACHE / f"{name}-{digest}"
    finished = CACHE / f"{folder.name}.finished"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (finished.exists() and folder.exists()):
            finished.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            finished.touch()
    return folder

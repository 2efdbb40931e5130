"""A gate for tests that are not about the gate. Most of them load the same six files."""

import contextlib
import hashlib
import os

from msgspec.structs import replace

from duckboard.files import MIB
from duckboard.model.manifest import MANIFEST_NAME
from duckboard.paths import LIVE
from duckboard.policy.gate import Gate


class CachingGate(Gate):
    """Examines the same bytes once, where nothing but the bytes decides the verdict."""

    def __init__(self, timeout_s):
        super().__init__(timeout_s)
        self._verdicts = {}

    def validate(self, path, *, run=False, root=LIVE):
        if root != LIVE or not _is_lone_small_file(path):
            return super().validate(path, run=run, root=root)
        key = hashlib.sha256(path.read_bytes()).hexdigest(), run
        if key in self._verdicts:
            return replace(self._verdicts[key], path=path)
        verdict = super().validate(path, run=run)
        # A warning may come from a busy machine, or name the path.
        if verdict.digest == key[0] and not (verdict.warnings or verdict.side_files):
            self._verdicts[key] = verdict
        return verdict


def _is_lone_small_file(path):
    with contextlib.suppress(OSError, ValueError):
        names = [name.lower() for name in os.listdir(path.parent)]
        readable = path.is_file() and os.access(path, os.R_OK)
        return readable and path.stat().st_size < MIB and MANIFEST_NAME not in names
    return False

"""The policies that `trial` is given, as files. Unlike `load`, it takes many from one folder."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from duckboard.cli.sources import open_source
from duckboard.model.download import public_url
from duckboard.model.errors import PolicyFault
from duckboard.model.folders import checkpoints
from duckboard.model.sources import is_remote, require_sha256


class Downloads:
    """What it fetches lasts until `stack` closes."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self._origins: dict[Path, str] = {}

    def name(self, path: Path) -> str:
        return self._origins.get(path, str(path))

    def one(self, source: str, sha256: str | None = None) -> Path:
        policy = self._stack.enter_context(open_source(source, sha256))
        if policy.downloaded:
            self._origins[policy.path] = policy.origin
        return policy.path

    def all(
        self, sources: Sequence[str], sha256: str | None
    ) -> Iterator[tuple[Path, PolicyFault | None]]:
        """A bad source costs only its own row."""
        for source in dict.fromkeys(sources):
            remote = is_remote(source)
            try:
                paths = [self.one(source, sha256)] if remote else checkpoints(Path(source))
                for path in paths:
                    require_sha256(path, sha256)
            except PolicyFault as fault:
                self._origins[Path(source)] = public_url(source) if remote else source
                yield Path(source), fault
            else:
                yield from ((path, None) for path in paths)

"""The policies that `trial` is given, as files. Unlike `load`, it takes many from one folder."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from duckboard.model.download import Progress, public_url
from duckboard.model.errors import PolicyFault
from duckboard.model.folders import checkpoints
from duckboard.model.sources import is_remote, local_policy, require_sha256


class Downloads:
    """What it fetches lasts until `stack` closes."""

    def __init__(self, stack: contextlib.ExitStack, show: Progress) -> None:
        self._stack, self._show = stack, show
        self._origins: dict[Path, str] = {}

    def name(self, path: Path) -> str:
        return self._origins.get(path, str(path))

    def one(self, source: str, sha256: str | None = None) -> Path:
        policy = self._stack.enter_context(local_policy(source, sha256, self._show))
        if policy.downloaded:
            self._origins[policy.path] = policy.origin
        return policy.path

    def all(
        self, sources: Sequence[str], sha256: str | None
    ) -> Iterator[tuple[Path, PolicyFault | None]]:
        """A bad source costs only its own row."""
        seen: set[Path] = set()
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
                yield from ((path, None) for path in paths if path not in seen)
                seen.update(paths)

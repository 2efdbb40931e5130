"""Follows links in a file system that is not this machine's root, such as a card or an image."""

from collections.abc import Callable
from pathlib import Path

MAX_LINKS = 40  # Linux's own limit


def resolve_links(path: Path, target_of: Callable[[Path], Path | None]) -> Path:
    """`path` with no links and no `..`. `target_of` gives None for what is not a link.

    A loop ends in a name that says so, and that no file has.
    """
    resolved, pending, links = Path("/"), list(reversed(path.parts)), 0
    while pending:
        part = pending.pop()
        if part.startswith("/"):
            resolved = Path("/")
        elif part == "..":
            resolved = resolved.parent
        elif (target := target_of(resolved / part)) is None:
            resolved /= part
        elif (links := links + 1) > MAX_LINKS:
            return resolved / f"{part} (a loop of links)"
        else:
            pending += reversed(target.parts)
    return resolved

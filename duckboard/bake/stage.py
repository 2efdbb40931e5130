"""A folder that stands in for the card, so that the installer and `check` work on plain files.

The card's files are copied in when first asked for. What then differs is written back.
"""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from duckboard.bake.card import Card
from duckboard.bake.volume import TOP, Change, Node
from duckboard.paths import Root
from duckboard.symlinks import resolve_links


class _FetchingRoot(Root, frozen=True):
    fetch: Callable[[Path], object] = lambda _: None

    def locate(self, path: Path) -> Path:
        self.fetch(path)
        return super().locate(path)


class Stage:
    def __init__(self, card: Card, folder: Path) -> None:
        self.card = card
        self.folder = folder
        self.root: Root = _FetchingRoot(folder, self.fetch)
        self._fetched: dict[Path, tuple[Node, bytes]] = {}
        self._chosen: dict[Path, Node] = {}

    def fetch(self, path: Path) -> Path:
        """Copy in `path` and the links and folders that lead to it. Returns it resolved."""

        def target_of(step: Path) -> Path | None:
            self._copy_in([step])
            copy = self.copy_of(step)
            return copy.readlink() if copy.is_symlink() else None

        return resolve_links(path, target_of)

    def fetch_tree(self, folder: Path) -> None:
        folder = self.fetch(folder)
        entries = self.card.listing(folder)
        self._copy_in([folder / name for name in entries])
        for name, node in entries.items():
            if node.is_folder:
                self.fetch_tree(folder / name)

    def entry(self, path: Path) -> Path:
        """`path` with its folder resolved, but a link of that very name not followed."""
        path = self.fetch(path.parent) / path.name
        self._copy_in([path])
        return path

    def copy_of(self, resolved: Path) -> Path:
        return self.folder / resolved.relative_to(TOP)

    def read_text(self, path: Path) -> str | None:
        file = self.root.locate(path)
        return file.read_text("utf-8-sig", "surrogateescape") if file.is_file() else None

    def write_text(self, path: Path, text: str) -> None:
        file = self.root.locate(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8", "surrogateescape")

    def choose(self, resolved: Path, node: Node) -> None:
        """Set a mode and an owner, which the folder cannot hold unless the caller is root."""
        self._chosen[resolved] = node

    def changes(self) -> list[Change]:
        """In order of path. A file keeps its mode and owner; a new one is root's."""
        changes = []
        for path in sorted({*self._fetched, *self._walk(TOP)}):
            copy = self.copy_of(path)
            old, old_digest = self._fetched.get(path, (None, None))
            new = self._node_now(path, old) if os.path.lexists(copy) else None
            if new != old or (new and digest_of(copy) != old_digest):
                changes.append(Change(path, old, new, copy))
        return changes

    def _node_now(self, path: Path, old: Node | None) -> Node:
        mode = self.copy_of(path).lstat().st_mode
        kind = stat.S_IFMT(mode)
        for known in (self._chosen.get(path), old):
            if known and stat.S_IFMT(known.mode) == kind:
                return known
        # Not the copy's own bits, which follow the caller's umask.
        return Node(kind | (0o777 if stat.S_ISLNK(mode) else 0o755 if mode & 0o100 else 0o644))

    def _walk(self, folder: Path) -> Iterator[Path]:
        for copy in self.copy_of(folder).iterdir():
            yield folder / copy.name
            if copy.is_dir() and not copy.is_symlink():
                yield from self._walk(folder / copy.name)

    def _copy_in(self, siblings: Sequence[Path]) -> None:
        nodes = {
            path: node
            for path in siblings
            if path not in self._fetched and not os.path.lexists(self.copy_of(path))
            if (node := self.card.node(path)) and (node.is_folder or node.is_file or node.is_link)
        }
        files = [path for path, node in nodes.items() if node.is_file]
        if files:
            volume, inner = self.card.place(files[0].parent)
            contents = volume.read([inner / file.name for file in files])
            for file, content in zip(files, contents, strict=True):
                self.copy_of(file).write_bytes(content)
        for path, node in nodes.items():
            if node.is_folder:
                self.copy_of(path).mkdir(parents=True)
            elif node.is_link:
                self.copy_of(path).symlink_to(self.card.read_link(path))
            self._fetched[path] = node, digest_of(self.copy_of(path))


def digest_of(copy: Path) -> bytes:
    content = b""
    if copy.is_symlink():
        content = os.fsencode(os.readlink(copy))
    elif copy.is_file():
        content = copy.read_bytes()
    return hashlib.sha256(content).digest()

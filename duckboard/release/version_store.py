"""Folders side by side, and the three links that say which one runs.

`fallback` exists only while a new `current` is being watched. Keeping the new one renames
`fallback` to `previous`, and rolling back renames it to `current`. So either is atomic, and needs
no free space.
"""

import itertools
import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Self

from msgspec import Struct

from duckboard import paths
from duckboard.files import sync_folder
from duckboard.release.contents import Contents, Kind, contents_if_any, is_version
from duckboard.release.payload import Payload, require_room

# What a link names where there was no folder: before the first policy set, the stock one is used.
STOCK = "stock"
_SCRAP = ".scrap"


class VersionStore(Struct, frozen=True):
    kind: Kind
    links: Path
    folders: Path

    @classmethod
    def of(cls, kind: Kind, root: paths.Root) -> Self:
        if kind is Kind.RELEASE:
            return cls(kind, root.locate(paths.STATE_DIR), root.locate(paths.RELEASES))
        return cls(kind, root.locate(paths.POLICY_SETS), root.locate(paths.POLICY_SETS))

    @property
    def current(self) -> str | None:
        return self._follow("current")

    @property
    def previous(self) -> str | None:
        return self._follow("previous")

    @property
    def fallback(self) -> str | None:
        return self._follow("fallback")

    def contents(self, name: str | None) -> Contents | None:
        return contents_if_any(self.kind, self.folders / name) if name else None

    def version(self, name: str | None) -> str | None:
        contents = self.contents(name)
        return contents.version if contents else name

    def holds(self, name: str | None, contents: Contents) -> bool:
        """Whether the folder `name` is an undamaged copy of `contents`."""
        if name is None or self.contents(name) != contents:
            return False
        return contents.damage(self.folders / name) is None

    def is_damaged(self, name: str) -> bool:
        contents = self.contents(name)
        return name != STOCK and (not contents or bool(contents.damage(self.folders / name)))

    def add(self, payload: Payload) -> str:
        """Write and sync a folder, which gets its name only once it is whole."""
        self.folders.mkdir(parents=True, exist_ok=True)
        require_room(self.folders, payload.size)
        draft = Path(os.path.realpath(self.folders / _SCRAP))
        payload.unpack(draft)
        _sync_tree(draft)
        # Two builds may share a version, and the running one is never written to.
        version = payload.contents.version
        names = itertools.chain([version], (f"{version}_{n}" for n in itertools.count(2)))
        name = next(name for name in names if not os.path.lexists(self.folders / name))
        draft.rename(self.folders / name)
        sync_folder(self.folders)
        return name

    def point(self, link: str, name: str) -> None:
        draft = self.links / ".link"
        draft.unlink(missing_ok=True)
        draft.symlink_to(os.path.relpath(self.folders / name, self.links))
        self._rename(draft.name, link)

    def switch(self, name: str) -> None:
        self.point("fallback", self.current or STOCK)
        self.point("current", name)

    def keep(self, *, old_is_damaged: bool = False) -> None:
        """A damaged folder does not push the last good one out."""
        if old_is_damaged and self.previous not in (None, self.current):
            (self.links / "fallback").unlink()
            sync_folder(self.links)
        else:
            self._rename("fallback", "previous")

    def revert(self) -> None:
        self._rename("fallback", "current")

    def prune(self, in_use: Collection[Path] = ()) -> None:
        """Delete our own folders that nothing needs, and whatever a kill left half done."""
        (self.links / ".link").unlink(missing_ok=True)
        if self.current == STOCK and not self.fallback:
            (self.links / "current").unlink()
        scrap = self.folders / _SCRAP
        shutil.rmtree(scrap, ignore_errors=True)
        for index in sorted(self.folders.glob(f"*/{self.kind.index_name}")):
            folder = index.parent
            linked = folder.name in (self.current, self.previous, self.fallback)
            files = (Path(__file__), *in_use)
            used = any(file.resolve().is_relative_to(folder.resolve()) for file in files)
            if self._is_ours(folder) and not (linked or used):
                shutil.rmtree(folder.rename(scrap))

    def _is_ours(self, folder: Path) -> bool:
        """An owner's copy of one of our folders has its index too, but another name."""
        version, _, number = folder.name.partition("_")
        named = is_version(version) and (number.isdigit() or not number)
        return (
            named
            and self.version(folder.name) in (version, folder.name)
            and not folder.is_symlink()
        )

    def _follow(self, link: str) -> str | None:
        path = self.links / link
        return path.readlink().name if path.is_symlink() else None

    def _rename(self, old: str, new: str) -> None:
        os.replace(self.links / old, self.links / new)
        sync_folder(self.links)


def _sync_tree(top: Path) -> None:
    for folder, _, files in os.walk(top):
        for path in (Path(folder, name) for name in files):
            if not path.is_symlink():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
        sync_folder(Path(folder))

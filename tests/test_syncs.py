"""A rename outlasts a power cut only if the content is synced before it, and the name after."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from duckboard.files import write_atomically
from duckboard.paths import Root
from duckboard.release.contents import Kind
from duckboard.release.version_store import VersionStore


def state_of(path):
    return path.stat().st_ino, sorted(os.listdir(path)) if path.is_dir() else path.read_bytes()


@pytest.fixture
def renames(monkeypatch):
    """Each new name. None may be given to what is not synced, or before the last one is synced."""
    synced, unsynced, names = [], set(), []

    def sync(descriptor):
        synced.append(state_of(Path(f"/proc/self/fd/{descriptor}")))
        unsynced.discard(os.fstat(descriptor).st_ino)

    def rename(old, new, really=os.replace):
        old, new = Path(old), Path(new)
        assert not unsynced
        if not old.is_symlink():
            assert all(state_of(each) in synced for each in (old, *old.rglob("*")))
        really(old, new)
        names.append(new.name)
        unsynced.add(new.parent.stat().st_ino)

    for name, stand_in in ("fsync", sync), ("rename", rename), ("replace", rename):
        monkeypatch.setattr(os, name, stand_in)
    yield names
    assert not unsynced


def test_a_state_file(tmp_path, renames):
    write_atomically(tmp_path / "robotd.toml", b"[policy]\n")
    assert renames == ["robotd.toml"]


@pytest.mark.parametrize(("verdict", "link"), [("keep", "previous"), ("revert", "current")])
def test_each_step_of_an_update(tmp_path, renames, verdict, link):
    def unpack(folder):
        (folder / "lib").mkdir(parents=True)
        (folder / "lib/code.py").write_text("whole")

    store = VersionStore.of(Kind.RELEASE, Root(tmp_path))
    payload = SimpleNamespace(size=5, unpack=unpack, contents=SimpleNamespace(version="1.0.0"))
    store.switch(store.add(payload))
    getattr(store, verdict)()
    assert renames == ["1.0.0", "fallback", "current", link]

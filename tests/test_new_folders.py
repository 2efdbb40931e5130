"""A file lasts through a power cut only if the names of the new folders above it do."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from duckboard.client.upload import delivered
from duckboard.policy.synthetic import write_synthetic
from duckboard.recording.vetbook import update_book
from duckboard.slots.store import stored_copy


@pytest.fixture
def lasting(monkeypatch):
    """The names that a folder held when it was synced."""
    names, fsync = set(), os.fsync

    def note_and_sync(descriptor):
        if (path := Path(f"/proc/self/fd/{descriptor}").readlink()).is_dir():
            names.update(path.iterdir())
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note_and_sync)
    return names


def test_the_whole_path_of_a_stored_policy_is_synced(tmp_path, lasting):
    state = tmp_path / "state"
    with stored_copy(write_synthetic(tmp_path / "walk.onnx"), state) as copy:
        assert lasting >= {state, state / "store", copy.parent, copy}


def test_the_whole_path_of_a_first_vet_book_is_synced(tmp_path, lasting):
    book = tmp_path / "state/vetbook.json"
    update_book(book, lambda _book: None)
    assert lasting >= {book.parent, book}


def test_a_copy_through_ssh_is_synced_under_its_final_name(tmp_path):
    state, synced, sync = tmp_path / "state", tmp_path / "synced", tmp_path / "sync"
    sync.write_text(f"#!/bin/sh\nfind {state} > {synced}\n")
    sync.chmod(0o755)

    def run_here(words, given):
        env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return subprocess.run(list(map(str, words)), input=given, capture_output=True, env=env)

    robot = SimpleNamespace(tunnel=SimpleNamespace(run=run_here))
    with delivered(robot, write_synthetic(tmp_path / "walk.onnx"), state) as copy:
        assert str(copy) in synced.read_text().splitlines()

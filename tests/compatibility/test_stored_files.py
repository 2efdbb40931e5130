"""What the release stored on a robot opens, whole."""

import json
import shutil

import numpy as np
import pytest

from duckboard.paths import Root
from duckboard.recording.file import load_recording
from duckboard.release import update
from duckboard.release.contents import Kind
from duckboard.release.history import read_history
from duckboard.release.machine import Machine
from tests.compatibility.promises import PINNED, pinned
from tests.support.commands import duckboard
from tests.support.releases import STATE


@pytest.fixture
def robot(tmp_path):
    return shutil.copytree(PINNED / "robot", tmp_path / "robot", symlinks=True)


def answer(*words):
    done = duckboard(*words, "--json")
    assert done.returncode == 0, done.stdout
    return json.loads(done.stdout)


@pytest.mark.parametrize(("number", "policy"), [(1, "plain.onnx"), (2, "lstm.onnx")])
def test_a_recording_opens_whole_and_its_policy_reproduces_it(robot, number, policy):
    (file,) = robot.glob(f"{STATE}/recordings/{number:06d}-*.npz")
    recording = load_recording(file)
    with np.load(file) as stored:
        assert json.loads(stored["header"].item()).items() <= recording.header.items()
        for name in set(stored.files) - {"header"}:
            row = name.removeprefix("state_after_")
            read = recording.ticks[name] if row == name else recording.checkpoints[int(row)]
            np.testing.assert_array_equal(read.ravel(), stored[name].ravel())
    (model,) = robot.glob(f"{STATE}/store/*/{policy}")
    assert answer("rehearse", model, file)["recording"]["reproduced"] is True


def test_the_config_that_load_edited_runs_its_stored_policies_and_the_installed_set(robot):
    report = answer("check", "--run", "--root", robot)
    paths = {slot["slot"]: slot["path"] for slot in report["slots"]}
    assert report["ok"]
    assert all("synthetic" in refusal["message"] for refusal in report["bus_refusals"])
    assert paths["walk"].endswith("/lstm.onnx")
    assert paths["roulade"].endswith("/plain.onnx")
    assert paths["sitstand"].endswith(f"{STATE}/policies/current/alpha_sitstand.onnx")


def test_the_releases_keys_and_history_read_as_they_did(robot):
    now, then = answer("release", "list", "--root", robot), pinned("history")
    for key in ("release", "policies"):
        assert then[key].items() <= now[key].items()
    for key in ("keys", "history"):
        assert all(old.items() <= new.items() for old, new in zip(then[key], now[key], strict=True))


def test_the_stored_folders_are_whole_and_a_second_rollback_is_still_refused(robot):
    machine = Machine(Root(robot))
    for store in map(machine.store, Kind):
        assert not store.is_damaged(store.current)
    assert read_history(machine.root)[-1].event == "kept"
    assert "is newer" in update.why_no_way_back(machine.root, machine.store(Kind.RELEASE))

"""What each release stored on a robot opens, whole."""

import json
import shutil

import msgspec
import numpy as np
import pytest

from duckboard.bodies.bus.calibration import calibration_file
from duckboard.paths import Root
from duckboard.recording.file import load_recording
from duckboard.release import update
from duckboard.release.contents import Kind
from duckboard.release.history import read_history
from duckboard.release.machine import Machine
from tests.compatibility.promises import LATEST, RELEASES, pinned, pinned_robot
from tests.support.agent import running_agent
from tests.support.commands import duckboard
from tests.support.releases import STATE

since_0_2 = pytest.mark.parametrize("release", [LATEST])


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def robot(release, tmp_path):
    return shutil.copytree(pinned_robot(release), tmp_path / "robot", symlinks=True)


def within(old, new):
    """Whether `new` has all that `old` had."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def answer(*words):
    done = duckboard(*words, "--json")
    assert done.returncode == 0, done.stdout
    return json.loads(done.stdout)


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_config_that_load_edited_runs_its_stored_policies_and_the_installed_set(robot):
    report = answer("check", "--run", "--root", robot)
    paths = {slot["slot"]: slot["path"] for slot in report["slots"]}
    assert report["ok"]
    assert all("synthetic" in refusal["message"] for refusal in report["bus_refusals"])
    assert paths["walk"].endswith("/lstm.onnx")
    assert paths["roulade"].endswith("/plain.onnx")
    assert paths["sitstand"].endswith(f"{STATE}/policies/current/alpha_sitstand.onnx")


def test_the_releases_keys_and_history_read_as_they_did(robot, release):
    now, then = answer("release", "list", "--root", robot), pinned(release, "history")
    for key in ("release", "policies", "keys", "history"):
        assert within(then[key], now[key]), key


def test_the_stored_folders_are_whole_and_a_second_rollback_is_still_refused(robot):
    machine = Machine(Root(robot))
    for store in map(machine.store, Kind):
        assert not store.is_damaged(store.current)
    assert read_history(machine.root)[-1].event == "kept"
    assert "is newer" in update.why_no_way_back(machine.root, machine.store(Kind.RELEASE))


@since_0_2
def test_the_calibration_opens_whole(robot):
    stored = json.loads((robot / STATE / "calibration.json").read_text())
    del stored["schema_version"]
    assert stored["offsets_rad"]["left_knee"] == pytest.approx(0.12, abs=0.01)
    assert within(stored, msgspec.to_builtins(calibration_file(robot / STATE).read()))


@pytest.mark.slow
@since_0_2
def test_doctor_shows_the_whole_self_test(robot):
    stored = json.loads((robot / STATE / "selftest.json").read_text())
    del stored["schema_version"]
    assert [each["id"] for each in stored["findings"]] == ["jammed"]
    assert within(
        stored, json.loads(duckboard("doctor", "--root", robot, "--json").stdout)["selftest"]
    )


@since_0_2
def test_the_vet_book_opens_whole_and_a_note_loses_none_of_it(robot):
    stored = json.loads((robot / "var/lib/robot/vetbook.json").read_text())
    assert stored["life"]["tallies"] == {"kicks": 2}
    assert within(stored, answer("vetbook", "--root", robot)["vetbook"])
    noted = answer("vetbook", "--root", robot, "--note", "freed")["vetbook"]
    assert noted["events"].pop()["text"] == "freed"
    assert within(stored, noted)


@since_0_2
def test_an_agent_keeps_the_whole_history_and_each_policys_tuning(robot, release):
    def moved(text):
        text = text.replace(f"/{STATE}", str(robot / STATE))
        return text.replace(f"{STATE}/policies/current", "set")

    history = robot / STATE / "slot-history.json"
    history.write_text(moved(history.read_text()))
    (robot / "state").symlink_to(robot / STATE)
    (robot / "set").symlink_to(robot / STATE / "policies/current")
    then = json.loads(moved(json.dumps(pinned(release, "slots")["history"])))
    with running_agent(robot, moved((robot / "var/lib/robot/robotd.toml").read_text())) as agent:
        assert agent.settle()["kick_left"]["tuning"] == {"action_scale": 0.2}
        now = agent.call("duckboard.history")["history"]
        assert agent.cli("undo", "walk").returncode == 0
        assert agent.settle()["walk"]["path"].endswith("/plain.onnx")
    assert {row["state"] for row in then} == {"running", "replaced", "undone", "refused"}
    for row in then:
        assert any(within(row, each) for each in now), row

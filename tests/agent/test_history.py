import errno
import json
import os
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

from duckboard import files, robot, state_file
from duckboard.agent.policies.probation import PROBATION_S
from duckboard.agent.policies.queue import Change
from duckboard.bodies.twin.body import TwinBody
from duckboard.config import editing
from duckboard.config.settings import PolicySettings
from duckboard.policy.synthetic import write_synthetic
from duckboard.recording.file import load_recording
from duckboard.slots import store
from duckboard.slots.fingerprint import fingerprint
from duckboard.slots.history import MOST_RECORDS
from duckboard.slots.plan import plan_slots
from duckboard.slots.tuning import UNTUNED, SlotTuning
from tests.support import models
from tests.support.changes import change, history, load, upkeep
from tests.support.rig import Rig


@pytest.fixture
def a(tmp_path):
    return write_synthetic(tmp_path / "a.onnx", seed=1)


@pytest.fixture
def b(tmp_path):
    return write_synthetic(tmp_path / "b.onnx", seed=2)


@pytest.fixture
def wild(tmp_path):
    return models.linear(tmp_path / "wild.onnx", models.constant("w", models.WEIGHTS * 500))


def states(rig, slot="walk"):
    return [(Path(row["path"] or "off").stem, row["state"]) for row in history(rig, slot)]


def walk(rig):
    slot = rig.slots()["walk"]
    return Path(slot["path"]).stem, slot.get("tuning")


def test_each_undo_goes_one_further_back_with_that_policys_tuning(tmp_path, a, b):
    rig = Rig(tmp_path, "# mine\n[policy]\n")
    load(rig, "walk", a, action_scale=0.5, source="runs/a")
    load(rig, "walk", b)
    assert walk(rig) == ("b", None)
    change(rig, "duckboard.undo", slot="walk")
    assert walk(rig) == ("a", {"action_scale": 0.5})
    assert (rig.controller.motions.walk.scale, rig.slots()["walk"]["source"]) == (0.5, "runs/a")
    change(rig, "duckboard.undo", slot="walk")
    assert sorted(states(rig)) == [("a", "undone"), ("b", "undone"), ("velstand", "running")]
    assert rig.config.read_text().split() == ["#", "mine", "[policy]"]
    assert rig.call("duckboard.undo", slot="walk")["code"] == "undo.nothing"
    assert rig.health()["healthy"]


def test_undo_passes_over_a_file_that_was_overwritten_and_has_no_copy(tmp_path, a, b):
    rig = Rig(tmp_path)
    load(rig, "stand", a)
    load(rig, "stand", b)
    write_synthetic(a, seed=3)
    shutil.rmtree(tmp_path / "state/store")
    assert change(rig, "duckboard.undo", slot="stand")["warning_codes"] == ["undo.skipped"]
    assert rig.slots()["stand"]["path"] is None


@pytest.mark.parametrize("role", ["walk", "skill bow"])
def test_undo_returns_to_the_copy_of_a_configured_file_that_was_overwritten(tmp_path, a, b, role):
    config = f'[policy]\nwalk = "{a}"\n[[policy.skill]]\nname = "bow"\nduration = 1\npath = "{a}"'
    rig, content = Rig(tmp_path, config, body=TwinBody()), a.read_bytes()
    write_synthetic(a, seed=3)
    load(rig, "walk", b, trial=False)
    change(rig, "duckboard.addSkill", name="bow", path=str(b), duration=1, trial=False)
    undone = Change([role])
    rig.agent.changes.undo(undone, role)
    assert [each.code for each in undone.warnings] == ["undo.from_copy"]
    assert sorted(states(rig, role)) == [("a", "running"), ("b", "undone")]
    restarted = Rig(tmp_path, None).agent.manager.slots
    assert restarted.outcomes[role].choice.path.read_bytes() == content


def test_the_way_back_outlasts_any_number_of_policies_that_were_undone(tmp_path, a, b):
    rig = Rig(tmp_path)
    load(rig, "walk", a)
    load(rig, "walk", b)
    for gain in range(100, 102 + MOST_RECORDS):
        load(rig, "walk", b, gain=gain)
        change(rig, "duckboard.undo", slot="walk")
    change(rig, "duckboard.undo", slot="walk")
    assert walk(rig) == ("a", None)


def test_tuning_is_one_slots_own_and_outlives_a_restart_but_not_its_policy(tmp_path, a):
    tuning = {"action_scale": 0.3, "gain": 90, "legs_lowpass": 1.0, "head_lowpass": 0.2}
    load(Rig(tmp_path), "walk", a, **tuning)
    rig = Rig(tmp_path, None)
    assert tomllib.loads(rig.config.read_text())["policy"] == {"walk": str(a)}
    motions = rig.controller.motions
    assert (motions.walk.scale, motions.walk.gain, motions.walk.lowpass) == (0.3, 90, (1, 0.2))
    assert motions.skills["roulade"].run.scale == 0.9
    header = load_recording(Path(rig.call("duckboard.record")["path"])).header
    assert header["policies"]["walk"]["tuning"] == tuning
    rig.call("robot.reloadPolicies")
    rig.call("robot.loadPolicy", slot="walk", path=str(a))
    rig.tick()
    assert walk(rig) == ("a", tuning)
    load(rig, "walk", None)
    rig.call("robot.loadPolicy", slot="walk", path=str(a))
    rig.tick()
    assert walk(rig) == ("a", None)


def test_another_tuning_of_the_same_file_is_a_change_that_can_be_undone(tmp_path, a):
    rig = Rig(tmp_path)
    load(rig, "walk", a, gain=100)
    assert "nothing to change" in load(rig, "walk", a, gain=100)["reason"]
    load(rig, "walk", a, gain=150)
    assert rig.controller.motions.walk.gain == 150
    change(rig, "duckboard.undo", slot="walk")
    assert rig.controller.motions.walk.gain == 100


def test_tuning_waits_for_a_file_that_is_missing_at_one_start(tmp_path, a):
    load(Rig(tmp_path), "walk", a, gain=100)
    away = a.rename(tmp_path / "away")
    assert walk(Rig(tmp_path, None)) == ("velstand", None)
    away.rename(a)
    assert walk(Rig(tmp_path, None)) == ("a", {"gain": 100})


def test_the_time_driven_adds_up_across_restarts(tmp_path):
    for _ in range(2):
        rig = Rig(tmp_path)
        rig.enable()
        rig.tick(49)
        rig.agent.close()
    assert history(Rig(tmp_path), "walk")[0]["driven_s"] == 2


def test_a_policy_that_runs_away_on_probation_gives_way_to_the_one_before(tmp_path, a, wild):
    rig = Rig(tmp_path)
    load(rig, "walk", a, gain=120)
    load(rig, "walk", wild)
    rig.enable()
    rig.tick(20)
    upkeep(rig)
    assert "walk" not in rig.labels(150, vx=0.2)
    assert walk(rig) == ("a", {"gain": 120})
    assert "wild.onnx failed its probation" in rig.slots()["walk"]["warnings"][-1]
    assert "it no longer has that slot" in rig.health()["reason"]
    assert states(rig)[:2] == [("a", "running"), ("wild", "withdrawn")]
    assert walk(Rig(tmp_path, None)) == ("a", {"gain": 120})
    rig.call("robot.relax")
    rig.tick()
    rig.body.sample.positions[:] = robot.HOME_POSE  # the runaway left the joints past their stops
    rig.tick()
    rig.enable()
    assert rig.health()["healthy"]


def test_a_failed_probation_with_no_way_back_says_so(tmp_path, a, wild):
    rig = Rig(tmp_path, f'[policy]\nwalk = "{a}"')
    load(rig, "walk", wild)
    for file in a, tmp_path / "set/velstand.onnx":
        file.unlink()
    shutil.rmtree(tmp_path / "state/store")
    rig.enable()
    rig.tick(20)
    upkeep(rig)
    rig.tick(5)
    assert "failed its probation, and stays" in rig.slots()["walk"]["error"]


def test_a_policy_that_has_driven_for_a_minute_keeps_its_slot(tmp_path, wild):
    load(Rig(tmp_path), "walk", wild)
    file = tmp_path / "state/slot-history.json"
    document = json.loads(file.read_text())
    for entry in document["entries"]:
        entry["driven_s"] = PROBATION_S
    file.write_text(json.dumps(document))
    rig = Rig(tmp_path, None)
    rig.enable()
    rig.tick(20)
    upkeep(rig)
    rig.tick(5)
    assert (rig.controller.trouble.code, walk(rig)) == ("runaway", ("wild", None))


def test_a_skill_that_runs_away_on_probation_gives_way_too(tmp_path, a, wild):
    rig = Rig(tmp_path)
    change(rig, "duckboard.addSkill", name="bow", path=str(a), duration=2, action_scale=0.4)
    change(rig, "duckboard.addSkill", name="bow", path=str(wild), duration=1)
    rig.enable()
    rig.call("robot.do", skill="bow")
    rig.tick(20)
    upkeep(rig)
    rig.tick(5)
    assert "failed its probation" in rig.call("duckboard.status")["warnings"][-1]
    for each in rig, Rig(tmp_path, None):
        bow = each.call("robot.skills")["skills"][-1]
        assert (bow["path"], bow["duration"], bow["action_scale"]) == (str(a), 2, 0.4)


@pytest.mark.parametrize("content", ["", '{"schema_version": 1, "entries": [{"role": 3}]}'])
def test_a_damaged_history_is_named_and_kept_and_stops_nothing(tmp_path, a, content):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/slot-history.json").write_text(content)
    rig = Rig(tmp_path, f'[policy]\nwalk = "{a}"')
    assert rig.health()["healthy"]
    assert "slot-history.json.damaged-1" in rig.call("duckboard.status")["warnings"][-1]
    assert (tmp_path / "state/slot-history.json.damaged-1").read_text() == content
    change(rig, "duckboard.undo", slot="walk")
    assert walk(rig) == ("velstand", None)


def test_a_later_releases_history_is_left_alone_and_refuses_only_tuning(tmp_path, a, b):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/slot-history.json").write_text('{"schema_version": 2}')
    rig = Rig(tmp_path)
    assert "fault" not in load(rig, "walk", a)
    assert (
        "cannot be saved" in rig.call("duckboard.load", slot="walk", path=str(b), gain=9)["reason"]
    )
    assert (tmp_path / "state/slot-history.json").read_text() == '{"schema_version": 2}'


def test_a_power_cut_at_any_write_leaves_the_old_or_the_new_whole(tmp_path, a, b, monkeypatch):
    rig = Rig(tmp_path)
    load(rig, "walk", a, gain=100)
    history_files, disks = list(tmp_path.glob("state/slot-history*")), []

    def write(path, content):
        files.write_atomically(path, content)
        disks.append({file: file.read_bytes() for file in (rig.config, *history_files)})

    with monkeypatch.context() as patch:
        patch.setattr(editing, "write_atomically", write)
        patch.setattr(state_file, "write_atomically", write)
        load(rig, "walk", b, gain=150)
        change(rig, "duckboard.undo", slot="walk")
    found = []
    for disk in disks:
        for file, content in disk.items():
            file.write_bytes(content)
        found.append(walk(Rig(tmp_path, None)))
    old, new = ("a", {"gain": 100}), ("b", {"gain": 150})
    assert found == [old, old, new, new, new, old]


def test_the_store_is_bounded_but_keeps_what_runs_and_what_is_next(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MOST_SPARE_COPIES", 2)
    rig, copies = Rig(tmp_path), []

    def copied(seed):
        weights = models.constant("w", models.WEIGHTS * np.float32(0.01 * seed))
        with store.stored_copy(
            models.linear(tmp_path / "p.onnx", weights), tmp_path / "state"
        ) as c:
            return c

    on_its_way = copied(50)
    for seed in range(MOST_RECORDS + 3):
        copies.append(copied(seed))
        load(rig, "stand" if seed < 2 else "walk", copies[-1])
        upkeep(rig)
    assert [n for n, copy in enumerate(copies) if copy.exists()] == [0, 1, 8, 9, 10, 11, 12]
    assert (len(history(rig, "walk")), on_its_way.exists()) == (MOST_RECORDS, True)
    os.utime(on_its_way.parent, (0, 0))
    load(rig, "roulade", shutil.copy(copies[0], tmp_path))
    upkeep(rig)
    assert not on_its_way.exists()


def test_a_path_that_no_file_can_have_does_not_stop_the_upkeep(tmp_path):
    entries = [{"role": "walk", "state": "replaced", "path": p} for p in ("/a\0", "/\ud800")]
    (tmp_path / "state").mkdir()
    document = json.dumps({"schema_version": 1, "entries": entries})
    (tmp_path / "state/slot-history.json").write_text(document)
    rig = Rig(tmp_path, '[policy]\nstand = "/b\\u0000.onnx"')
    upkeep(rig)
    upkeep(rig)  # it raises what went wrong in the one before
    assert walk(rig) == ("velstand", None)


def test_a_change_that_the_config_refused_does_not_come_true_at_the_next_start(
    tmp_path, a, b, monkeypatch
):
    rig = Rig(tmp_path)
    load(rig, "walk", b, gain=150)
    load(rig, "walk", a, gain=100)
    stored = (tmp_path / "state/slot-history.json").read_text()

    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(editing, "write_atomically", full_disk)
        for method, more in ("load", {"path": str(b), "gain": 50}), ("undo", {}):
            assert not rig.call(f"duckboard.{method}", slot="walk", **more)["accepted"]
            assert (tmp_path / "state/slot-history.json").read_text() == stored
    assert walk(Rig(tmp_path, None)) == ("a", {"gain": 100})


@pytest.mark.parametrize("state", ["running", "expected"])
def test_of_two_entries_that_claim_a_slot_the_later_one_counts(tmp_path, a, state):
    load(Rig(tmp_path), "walk", a, gain=100)
    file = tmp_path / "state/slot-history.json"
    document = json.loads(file.read_text())
    entry = next(e for e in document["entries"] if (e["role"], e["state"]) == ("walk", "running"))
    entry["state"] = state
    document["entries"].append({**entry, "tuning": {"gain": 150}, "loaded_at": 2e9})
    file.write_text(json.dumps(document))
    rig = Rig(tmp_path, None)
    assert walk(rig) == ("a", {"gain": 150})
    assert states(rig).count(("a", "running")) == 1


def test_the_second_store_of_an_earlier_release_joins_the_one_store(tmp_path, a, b):
    rig, content = Rig(tmp_path), a.read_bytes()
    load(rig, "walk", a)
    load(rig, "walk", b)
    a.unlink()
    (tmp_path / "state/running").mkdir()
    (tmp_path / "state/store").rename(tmp_path / "state/running/store")
    rig = Rig(tmp_path, None)
    change(rig, "duckboard.undo", slot="walk")
    assert Path(rig.slots()["walk"]["path"]).read_bytes() == content
    assert not (tmp_path / "state/running").exists()


def test_a_fingerprint_holds_across_releases_and_has_only_what_its_slot_drives_by(tmp_path):
    def of(slot, tuning=UNTUNED, **keys):
        plan = plan_slots(PolicySettings(**keys), tmp_path)
        return fingerprint(plan, slot, plan.choices[slot][0], "digest", tuning)

    # If these change, every robot tries its policies again at the update.
    assert (of("walk", gain=150), of("roulade")) == (
        "66a3871f1a11ed28355cede9aff4bfdc",
        "8dfe78f6c7ce133360825de6182b36e4",
    )
    assert of("walk") == of("walk", standing_action_scale=3.0) != of("walk", action_scale=3.0)
    assert of("walk", SlotTuning(0.2)) == of("walk", SlotTuning(0.2), action_scale=3.0)
    assert of("stand") != of("stand", standing_action_scale=3.0)

import hashlib
import tomllib

import numpy as np
import pytest

from duckboard.bodies.fake import FakeBody
from duckboard.policy.synthetic import write_synthetic
from tests.support import models
from tests.support.policy_sets import write_set
from tests.support.rig import Rig


@pytest.fixture
def new(tmp_path):
    return write_synthetic(tmp_path / "new.onnx", seed=1)


def load(rig, slot, path):
    return rig.call("robot.loadPolicy", slot=slot, path=path and str(path))


def saved(rig):
    return tomllib.loads(rig.config.read_text()).get("policy", {})


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("slot", "path", "why"),
    [
        (None, "/a.onnx", "a path needs a slot"),
        ("run", None, "unknown slot 'run', expected one of: walk, stand"),
        ("walk", "a.onnx", "must be absolute"),
        ("walk", "/a\0.onnx", "must be printable"),
        ("walk", "None", 'walk cannot be "none"'),
        ("walk", "/nowhere/a.onnx", "no such file"),
        ("walk", "/dev/zero", "not a regular file"),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(tmp_path, slot, path, why):
    rig = Rig(tmp_path)
    answer = load(rig, slot, path)
    assert not answer["accepted"]
    assert why in answer["reason"]
    rig.tick()
    assert (saved(rig), rig.health()["healthy"]) == ({}, True)


def test_a_config_that_cannot_be_written_refuses_the_load(tmp_path, new):
    rig = Rig(tmp_path)
    rig.config.unlink()
    rig.config.symlink_to("/proc/duckboard/robotd.toml")
    assert "cannot be written" in load(rig, "walk", new)["reason"]


@pytest.mark.parametrize(("joint_rad_s", "ticks"), [(0, 15), (3, 125)], ids=["stops", "steps on"])
def test_the_old_network_brings_the_robot_to_rest_and_the_new_one_takes_over(
    tmp_path, new, joint_rad_s, ticks
):
    rig = Rig(tmp_path)
    rig.enable()
    rig.body.sample.velocities[3] = joint_rad_s
    rig.tick(50, vx=0.3)
    assert load(rig, "walk", new)["accepted"]
    stop = rig.tick(ticks, vx=0.3)
    assert {frame["policy"] for frame in stop} == {"walk"}
    assert stop[-1]["move"]["applied"][0] < 0.025
    assert stop[-1]["move"]["limited_by"] == ["stopping"]
    assert rig.slots()["walk"]["path"] != str(new)
    assert rig.labels(1, vx=0.3) == ["walk"]
    assert rig.controller.stepped.network.digest == rig.slots()["walk"]["digest"] == digest(new)
    assert rig.tick(30, vx=0.3)[-1]["move"]["applied"][0] > 0.29


@pytest.mark.parametrize("change", ["mode", "sitstand off"])
def test_a_seated_robot_stays_seated_through_any_change(tmp_path, change):
    rig = Rig(tmp_path)
    rig.enable()
    rig.call("robot.do", skill="sit_toggle")
    seat = rig.tick(110)[-1]["targets"]
    if change == "mode":
        rig.call("robot.setMode", mode="roller")
        assert set(rig.labels(200)) == {"sit"}
    else:
        load(rig, "sitstand", "none")
        assert all(frame["targets"] == seat for frame in rig.tick(200))
        assert rig.health()["warnings"][0]["code"] == "stopped.seat_lost"
    policies = rig.call("robot.policies")
    assert (policies["sitting"], policies["pending"]) == (True, False)


def test_lstm_state_carries_over_by_digest_whatever_the_path(tmp_path, new):
    write_set(tmp_path / "set", recurrent=True)
    copy = tmp_path / "copy.onnx"
    copy.write_bytes((tmp_path / "set/velstand.onnx").read_bytes())
    undisturbed = Rig(tmp_path)
    undisturbed.enable()
    expected = undisturbed.tick(20, vx=0.2)[-1]["targets"]

    rig = Rig(tmp_path)
    rig.enable()
    rig.tick(5, vx=0.2)
    load(rig, "kick_left", new)
    rig.tick(5, vx=0.2)
    load(rig, "walk", copy)
    assert rig.tick(10, vx=0.2)[-1]["targets"] == expected
    assert rig.slots()["walk"]["path"] == str(copy)


def test_no_swap_happens_mid_ramp(tmp_path, new):
    rig = Rig(tmp_path)
    rig.call("robot.enable", on=True)
    rig.tick(10)
    load(rig, "stand", new)
    rig.tick(80)
    assert (rig.slots()["stand"]["path"], rig.call("robot.policies")["pending"]) == (None, True)
    assert rig.labels(15)[-1] == "stand"


def test_a_seated_robot_stays_seated_when_its_network_is_replaced(tmp_path, new):
    rig = Rig(tmp_path)
    rig.enable()
    rig.call("robot.do", skill="sit_toggle")
    rig.tick()
    load(rig, "sitstand", new)
    assert rig.labels(3) == ["sit"] * 3
    assert rig.controller.stepped.network.digest == digest(new)


def test_a_load_that_fails_after_acceptance_is_undone(tmp_path, new):
    nans = models.linear(tmp_path / "nan.onnx", models.constant("w", models.WEIGHTS * np.nan))
    config = f'# mine\n[policy]\nwalk = "{new}" # best\n'
    rig = Rig(tmp_path, config)
    rig.enable()
    assert load(rig, "walk", nans)["accepted"]
    assert rig.labels(3) == ["walk"] * 3
    walk = rig.slots()["walk"]
    assert (walk["path"], walk["overridden"], walk["digest"]) == (str(new), True, digest(new))
    assert "non-finite" in walk["error"]
    assert rig.health()["degraded"]
    assert rig.config.read_text() == config
    load(rig, "walk", new)
    assert rig.labels(1) == ["walk"]
    assert rig.health()["healthy"]


def test_the_same_file_is_no_change_until_it_is_exported_again(tmp_path, new):
    rig = Rig(tmp_path)
    load(rig, "stand", new)
    assert "nothing to change" in load(rig, "stand", new)["reason"]
    write_synthetic(new, seed=2)
    assert load(rig, "stand", new) == {"accepted": True}
    rig.tick()
    assert rig.slots()["stand"]["digest"] == digest(new)


def test_two_nulls_reset_every_slot_and_clear_their_errors(tmp_path, new):
    rig = Rig(tmp_path, f'[policy]\nwalk = "/gone"\nstand = "{new}"\nroulade = "none"\ngain = 9')
    assert load(rig, None, None) == {"accepted": True}
    rig.tick()
    assert saved(rig) == {"gain": 9}
    assert not any(slot["overridden"] or slot["error"] for slot in rig.slots().values())


def test_a_reload_takes_new_files_and_keeps_overrides_and_the_live_mode(tmp_path, new):
    rig = Rig(tmp_path, f'[policy]\nstand = "{new}"\n')
    assert rig.call("robot.setMode", mode="roller")["accepted"]
    roller = write_synthetic(tmp_path / "set/roller.onnx", seed=3)
    rig.config.write_text(rig.config.read_text() + "gain = 120\n")
    assert rig.call("robot.reloadPolicies") == {"accepted": True}
    assert rig.tick()[0]["safety"]["gain"] == 120
    assert rig.call("robot.mode") == {"mode": "roller"}
    assert (rig.slots()["walk"]["digest"], rig.slots()["stand"]["path"]) == (
        digest(roller),
        str(new),
    )
    assert "mode" not in saved(rig)


def test_a_reload_of_a_broken_set_changes_nothing(tmp_path):
    rig = Rig(tmp_path)
    before = rig.slots()
    write_synthetic(tmp_path / "set/velstand.onnx", seed=4)
    (tmp_path / "set/roulade.onnx").unlink()
    rig.call("robot.reloadPolicies")
    rig.tick()
    assert rig.slots() == before
    assert "roulade.onnx: no such file" in rig.call("robot.policies")["change_error"]
    assert rig.health()["degraded"]


def test_an_override_whose_file_broke_keeps_running_through_a_reload(tmp_path, new):
    rig = Rig(tmp_path, f'[policy]\nwalk = "{new}"')
    running = digest(new)
    new.write_text("version https://git-lfs.github.com/spec/v1")
    rig.call("robot.reloadPolicies")
    rig.tick()
    assert rig.slots()["walk"]["digest"] == running
    assert "LFS" in rig.slots()["walk"]["error"]


def test_a_mode_whose_files_are_missing_is_refused(tmp_path):
    rig = Rig(tmp_path)
    (tmp_path / "set/roller.onnx").unlink()
    assert "roller.onnx" in rig.call("robot.setMode", mode="roller")["reason"]
    assert "expected walk or roller" in rig.call("robot.setMode", mode="fly")["reason"]
    rig.tick()
    assert rig.call("robot.mode") == {"mode": "walk"}


def test_a_skill_is_added_retuned_and_removed(tmp_path, new):
    rig = Rig(tmp_path)
    assert "no duration" in rig.call("robot.setSkill", name="bow", path=str(new))["reason"]
    assert saved(rig) == {}
    assert rig.call("robot.setSkill", name="bow", path=str(new), duration=3)["accepted"]
    assert rig.call("robot.setSkill", name="bow", gain_ratio=0.5, command=[1, 0, 0])["accepted"]
    entry = {"name": "bow", "path": str(new), "duration": 3, "command": [1, 0, 0]}
    assert saved(rig) == {"skill": [{**entry, "params": {"gain_ratio": 0.5}}]}
    rig.enable()
    rig.call("robot.do", skill="bow")
    assert rig.tick()[0]["safety"]["gain"] == 100
    assert rig.call("robot.removeSkill", name="bow")["accepted"]
    assert rig.labels(126) == ["bow"] * 125 + ["walk"]
    assert "bow" not in rig.call("robot.policies")["skills"]


def test_a_synthetic_policy_never_drives_a_real_body(tmp_path, new):
    body = FakeBody()
    body.real = True
    rig = Rig(tmp_path, f'[policy]\nstand = "{new}"', body=body)
    assert "synthetic" in rig.slots()["stand"]["error"]
    assert "synthetic" in load(rig, "walk", new)["reason"]

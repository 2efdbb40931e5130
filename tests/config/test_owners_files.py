"""The configs and manifests of the reference material, each with its right result."""

import json
import shutil

import pytest

from duckboard.config.layers import read_config
from duckboard.config.settings import PolicySettings
from duckboard.policy.synthetic import write_synthetic
from duckboard.slots.plan import plan_slots
from tests.support.commands import duckboard
from tests.support.policy_sets import write_set
from tests.support.rig import Rig


def check(shared, tmp_path, name, *more):
    config, folder = shared / "configs" / name, write_set(tmp_path / "set")
    return duckboard("check", "--config", config, "--policy-dir", folder, *more)


@pytest.mark.parametrize("saved_on_windows", [False, True])
def test_other_sections_start_cleanly_and_survive_a_load(shared, tmp_path, saved_on_windows):
    text = (shared / "configs/other_sections.toml").read_text(encoding="utf-8")
    saved = "\ufeff" + text.replace("\n", "\r\n") if saved_on_windows else text
    (tmp_path / "robotd.toml").write_bytes(saved.encode())
    write_synthetic(write_set(tmp_path / "set") / "wave.onnx")
    rig = Rig(tmp_path, None)
    assert rig.health()["healthy"]
    assert rig.call("duckboard.status")["warnings"] == []
    assert rig.slots()["kick_left"]["path"] is None
    skills = {skill["name"]: skill for skill in rig.call("robot.skills")["skills"]}
    assert list(skills) == ["kick_right", "roulade", "wave"]
    assert skills["wave"]["path"] == str(tmp_path / "set/wave.onnx")
    assert skills["roulade"]["duration"] == 1.9

    new = write_synthetic(tmp_path / "new.onnx")
    assert rig.call("robot.loadPolicy", slot="stand", path=str(new)) == {"accepted": True}
    lines = rig.config.read_text(encoding="utf-8-sig").splitlines()
    lines.remove(f'stand = "{new}"')
    assert lines == text.splitlines()


@pytest.mark.slow
def test_a_typo_is_a_warning_with_a_suggestion(shared, tmp_path):
    done = check(shared, tmp_path, "typo.toml")
    assert done.returncode == 0
    assert "unknown key policy.wlak is ignored; did you mean walk?" in done.stdout


@pytest.mark.slow
def test_other_servos_fail_check_and_keep_the_bus_closed(shared, tmp_path, socket_path):
    report = json.loads(check(shared, tmp_path, "other_servos.toml", "--json").stdout)
    assert (report["ok"], len(report["warnings"])) == (False, 2)
    config = shared / "configs/other_servos.toml"
    done = duckboard("agent", "--config", config, "--socket", socket_path)
    assert done.returncode == 1
    assert "bus.protocol" in done.stderr


def test_a_wrong_type_names_the_file_the_key_and_the_type(shared, tmp_path):
    done = check(shared, tmp_path, "wrong_type.toml")
    assert done.returncode == 1
    assert (
        'wrong_type.toml: policy.action_scale is the string "0,9", expected a number' in done.stderr
    )


def test_a_set_manifest_gives_skills_and_a_ground_pick_for_each_mode(shared, tmp_path):
    shutil.copy(shared / "configs/set_manifest.json", tmp_path / "manifest.json")
    walk, roller = (plan_slots(PolicySettings(mode=mode), tmp_path) for mode in ("walk", "roller"))
    skills = [walk.choices[role][0].skill for role in walk.skill_roles]
    assert [(s.name, s.duration, s.chain) for s in skills if s] == [
        ("roulade", 1.0, True),
        ("kick_left", 0.5, False),
    ]
    assert (walk.timings.ground_pick_period_s, roller.timings.ground_pick_period_s) == (4, 5)
    (warning,) = walk.warnings
    assert "../elsewhere.onnx" in warning.text


@pytest.mark.slow
def test_a_single_manifests_control_characters_never_reach_the_terminal(shared, tmp_path):
    shutil.copy(shared / "configs/single_manifest.json", tmp_path / "manifest.json")
    write_synthetic(tmp_path / "policy.onnx")
    done = duckboard("check", tmp_path)
    assert (done.returncode, "robot.servos 'hd1910'" in done.stdout) == (1, True)
    assert duckboard("check", "--allow-mismatch", tmp_path).returncode == 0
    assert "\x1b" not in done.stdout + done.stderr


def test_the_example_config_has_only_known_keys(pytestconfig):
    assert read_config(pytestconfig.rootpath / "deploy/robotd.example.toml").warnings == ()

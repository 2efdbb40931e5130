"""What a file declares, held to the robot and to the slot that it is in."""

import json
import tomllib

import numpy as np
import pytest
from click.testing import CliRunner

from duckboard.cli.main import main
from duckboard.config.layers import read_config
from duckboard.config.settings import PolicySettings
from duckboard.model.declarations import Contradiction
from duckboard.model.metadata import HOME, JOINT_ORDER
from duckboard.slots.plan import plan_slots
from duckboard.slots.skill_defaults import skill_fields
from tests.support import models
from tests.support.changes import change, load
from tests.support.commands import duckboard
from tests.support.policy_sets import write_set
from tests.support.rig import Rig, shared_gate
from tests.support.robotd import stock_robotd

BLOCKS = "base_ang_vel,projected_gravity,joint_pos,joint_vel,actions,command"
SOUND = {
    "joint_names": ",".join(JOINT_ORDER),
    "default_joint_pos": ",".join(map(str, HOME)),
    "observation_names": BLOCKS,
    "action_scale": "1.0",
}


def write(folder, manifest=None, **metadata):
    if manifest:
        (folder / "manifest.json").write_text(json.dumps(manifest))
    return models.linear(folder / "policy.onnx", metadata=SOUND | metadata)


def check(*arguments):
    done = CliRunner().invoke(main, ["check", "--json", *map(str, arguments)])
    return done.exit_code, json.loads(done.stdout)["files"]


def said(tmp_path, manifest=None, **metadata):
    return shared_gate().validate(write(tmp_path, manifest, **metadata)).warnings


def spelt(values):
    return ",".join(map(str, values))


SWAPPED = [*JOINT_ORDER[:3], "left_ankle", "left_knee", *JOINT_ORDER[5:]]
RENAMED = ["l_hip_z", *JOINT_ORDER[1:]]
CONTRADICTIONS = [
    ({"action_scale": "0.35"}, "action_scale", "uses 0.9: run it with --action-scale 0.35"),
    ({"action_scale": "[0.35 0.35]"}, "action_scale", "action_scale 0.35, but"),
    ({"action_scale": spelt([1.0] * 13 + [0.25])}, "action_scale", "1,0.25, but the robot uses"),
    ({"action_scale": spelt([0.9] * 13 + [0.5])}, "action_scale", "one scale for all joints"),
    ({"joint_names": spelt(SWAPPED)}, "joint_order", "joint 3 is left_ankle, expected left_knee"),
    ({"joint_names": spelt(["l_hip_z", *SWAPPED[1:], "tail"])}, "joint_order", "is left_ankle"),
    ({"default_joint_pos": spelt([0.03, *HOME[1:]])}, "home_pose", "left_hip_yaw is 0.030 rad"),
    ({"observation_names": "gravity,gyro"}, "observation_order", f"the robot sends {BLOCKS}"),
    ({"observation_terms_scale": "0.250,1.000"}, "observation_scale", "scale 0.25,1, but"),
    ({"observation_terms_scale": "1.0,1.0;2.0;1.0"}, "observation_scale", "scale 1,1,2,1, but"),
    (
        {"observation_names": BLOCKS.replace("projected_gravity", "raw_accelerometer")},
        "observation_term",
        "has raw_accelerometer in observation_names",
    ),
    ({"manifest": {"action_scale": "0.35"}}, "action_scale", "manifest gives action_scale 0.35"),
    ({"manifest": {"action_scale": [0.9] * 13 + [2]}}, "action_scale", "0.9,2, but"),
    (
        {"manifest": {"robot": {"control_hz": "100"}}},
        "control_hz",
        "control_hz 100, but",
    ),
    ({"manifest": {"mode": " Roller"}}, "rollers", "--mode roller"),
    ({"manifest": {"robot": {"accessories": ["hat", "Rollers"]}}}, "rollers", "in walk mode"),
    (
        {"manifest": {"robot": {"servos": "sts3215"}}},
        "servos",
        "robot.servos 'sts3215', but",
    ),
    ({"manifest": {"robot": {"servos": ["xl330", "XC330"]}}}, "servos", "'XC330'"),
]


@pytest.mark.parametrize(("declared", "code", "text"), CONTRADICTIONS)
def test_a_contradiction_is_named_with_both_values(tmp_path, declared, code, text):
    (found,) = said(tmp_path, **declared)
    assert (found.code, isinstance(found, Contradiction)) == (f"policy.{code}", True)
    assert text in found.text


@pytest.mark.parametrize(
    "declared",
    [
        {},
        {"action_scale": "nan"},
        {"action_scale": spelt(["1.000"] * 14), "observation_terms_scale": "1.000,1.000;1.000"},
        {"action_scale": "per joint, see the config", "a_new_key": "3"},
        {"default_joint_pos": spelt(round(angle, 2) for angle in HOME)},
        {"joint_names": spelt(f"robot/{name.title()}_joint" for name in JOINT_ORDER)},
        {"observation_names": f"{BLOCKS},head_command,phase,body_command"},
        {"observation_names": f"{BLOCKS},gravity_bias,head_joint_pos_target,action_delay"},
        {
            "joint_names": f"passive_wheel,{SOUND['joint_names']},tail",
            "default_joint_pos": f"0.5,{SOUND['default_joint_pos']},0",
            "action_scale": spelt([0, *[0.9] * 14, 0]),
        },
        {"manifest": {"robot": {"servos": "Dynamixel XL-330-M288-T", "accessories": ["hat"]}}},
        {"manifest": {"robot": {"servos": 15, "control_hz": 50.0}, "action_scale": 1}},
        {"manifest": {"obs_len": "61", "model_api": "2", "command": {"twist": ["flag", 0, 0]}}},
        {"manifest": {"kind": "episodic", "action_scale": 0.35}, "action_scale": "0.35"},
    ],
)
def test_a_sound_file_has_no_warning(tmp_path, declared):
    assert said(tmp_path, **declared) == ()


@pytest.mark.parametrize("names", [RENAMED, [f"motor_{index}" for index in range(14)]])
def test_joint_names_that_we_do_not_know_are_only_unverified(tmp_path, names):
    assert [each.code for each in said(tmp_path, joint_names=spelt(names))] == ["policy.unverified"]


@pytest.mark.parametrize(
    ("last", "samples"),
    [
        (models.node("RandomNormalLike", ["mean"], ["actions"]), True),
        (models.node("Dropout", ["mean", "half", "true"], ["actions"]), True),
        (models.node("Dropout", ["mean", "half", "false"], ["actions"]), False),
        (models.node("Dropout", ["mean"], ["actions"]), False),
    ],
)
def test_an_operator_that_samples_is_a_contradiction(tmp_path, last, samples):
    tensors = [models.constant("w", models.WEIGHTS), models.constant("half", 0.5)]
    tensors += [models.constant("true", True, bool), models.constant("false", False, bool)]
    nodes = [models.node("MatMul", ["obs", "w"], ["mean"]), last]
    path = models.save(tmp_path / "a.onnx", nodes, tensors=tensors, metadata=SOUND)
    codes = [each.code for each in shared_gate().validate(path).warnings]
    assert codes == (["policy.random"] if samples else [])


def test_check_exits_1_until_a_flag_settles_or_overrides_it(tmp_path):
    write(tmp_path, {"mode": "roller"}, action_scale="0.35").rename(tmp_path / "best.onnx")
    code, (file,) = check(tmp_path)
    assert (code, file["error"]["code"]) == (1, "policy.contradiction")
    assert file["warning_codes"] == ["policy.rollers", "policy.action_scale"]
    for flag in ("--mode roller", "--action-scale 0.35", "--allow-mismatch"):
        assert flag in file["error"]["fix"]
    assert check(tmp_path, "--mode=roller", "--action-scale=0.35")[0] == 0
    code, (file,) = check(tmp_path, "--allow-mismatch")
    assert (code, len(file["warnings"])) == (0, 2)


def test_a_sets_entry_is_judged_only_in_the_mode_that_uses_it(tmp_path):
    folder = write_set(tmp_path / "set")
    entries = [{"file": "velstand.onnx"}, {"file": "roller.onnx", "mode": "roller"}]
    (folder / "manifest.json").write_text(json.dumps({"policies": entries}))
    assert check(folder)[0] == 0
    for mode in ("walk", "roller"):
        assert Rig(tmp_path, f'[policy]\nmode = "{mode}"').slots()["walk"]["warnings"] == []
    walk = Rig(tmp_path, '[policy]\nwalk = "roller.onnx"').slots()["walk"]
    assert (walk["error"], walk["warning_codes"]) == (None, ["policy.rollers"])


def test_a_sets_ground_pick_is_held_to_the_scale_that_it_will_run_at(tmp_path):
    folder = write_set(tmp_path / "set")
    pick = {"file": "alpha_ground_pick.onnx", "action_scale": 0.5, "command": {"period_s": 4}}
    (folder / "manifest.json").write_text(json.dumps({"policies": [pick]}))
    assert plan_slots(PolicySettings(), folder).timings.ground_pick_action_scale == 0.5
    assert check(folder)[0] == 0


@pytest.mark.slow
def test_no_sound_trained_policy_is_refused(shared):
    files = [*shared.glob("trained/*.onnx"), *shared.glob("policies/duck/*.onnx")]
    code, report = check(*files)
    assert (code, len(report) > 5, [w for file in report for w in file["warnings"]]) == (
        0,
        True,
        [],
    )


@pytest.mark.parametrize(
    ("shape", "manifest"), [([1, 305], None), ([1, 5, 61], None), ([1, 305], {"obs_len": 305})]
)
def test_stacked_history_is_named_and_no_flag_lets_it_in(tmp_path, shape, manifest):
    models.with_ports(write(tmp_path, manifest), [models.port("obs", shape)], [models.ACTIONS])
    code, (file,) = check(tmp_path, "--allow-mismatch")
    assert (code, "stacked history of 5 observations" in file["error"]["fix"]) == (1, True)


def test_two_skills_of_one_file_each_get_their_own_twist(tmp_path):
    step = {"file": "roulade.onnx", "kind": "episodic", "duration_s": "1.5"}
    twists = {"left": [0, "0.25", 0], "right": [0, -0.25, 0], "typo": [0, "0,25", 0]}
    entries = [{**step, "name": name, "command": {"twist": v}} for name, v in twists.items()]
    folder = write_set(tmp_path / "set")
    (folder / "manifest.json").write_text(json.dumps({"policies": entries}))
    plan = plan_slots(PolicySettings(), folder)
    skills = [plan.choices[f"skill {name}"][0].skill for name in twists]
    assert [skill.command[1] for skill in skills] == [0.25, -0.25, 0]
    assert skills[0].duration == 1.5
    (warning,) = plan.warnings
    assert "ignored twist [0, '0,25', 0], expected three numbers" in warning.text
    assert skill_fields("right", folder / "roulade.onnx", None)["command"] == [0, -0.25, 0]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("action_scale = 0", "policy.action_scale"),
        ("gain = 0", "policy.gain"),
        ('skill = [{name = "bow", params.action_scale = 0.0}]', "params.action_scale of skill bow"),
    ],
)
def test_a_scale_of_0_in_a_config_is_named(tmp_path, text, key):
    (tmp_path / "robotd.toml").write_text(f"[policy]\n{text}")
    (warning,) = read_config(tmp_path / "robotd.toml").warnings
    assert warning.text.startswith(f"{key} is 0, so the policy moves no joint")


def test_a_slot_judges_the_kind_and_the_scale_that_it_uses(tmp_path):
    path = write(tmp_path, {"kind": "episodic"}, action_scale="0.35")
    rig = Rig(tmp_path)
    assert rig.call("robot.loadPolicy", slot="walk", path=str(path), allow_mismatch=True)[
        "accepted"
    ]
    rig.tick()
    assert rig.slots()["walk"]["warning_codes"] == ["policy.episodic", "policy.action_scale"]
    rig = Rig(tmp_path, f'[policy]\nroulade = "{path}"\naction_scale = 0.35')
    assert rig.slots()["roulade"]["warnings"] == []


@pytest.mark.parametrize(
    ("method", "request_"),
    [
        ("robot.loadPolicy", {"slot": "walk"}),
        ("duckboard.load", {"slot": "stand", "trial": False}),
        ("robot.setSkill", {"name": "bow", "duration": 1}),
        ("duckboard.addSkill", {"name": "roulade", "duration": 1}),
    ],
)
def test_every_way_in_refuses_a_contradiction_unless_it_is_allowed(tmp_path, method, request_):
    request_ = {**request_, "path": str(write(tmp_path, {"robot": {"servos": "sts3215"}}))}
    rig = Rig(tmp_path)
    before = rig.config.read_text()
    fault = rig.call(method, **request_)["fault"]
    assert (fault["code"], rig.config.read_text()) == ("policy.contradiction", before)
    assert rig.call(method, **request_, allow_mismatch=True)["accepted"]
    rig.tick()
    assert request_["path"] in rig.config.read_text()
    assert (
        "allow_mismatch"
        not in tomllib.loads(rig.config.read_text())["policy"].get("skill", [{}])[0]
    )


def test_a_load_is_held_to_the_scale_mode_and_rate_that_it_will_run_with(tmp_path):
    manifest = {"mode": "roller", "robot": {"control_hz": 100}}
    path = write(tmp_path, manifest, action_scale="0.8")
    rig = Rig(tmp_path, '[policy]\nmode = "roller"\n[control]\nhz = 100')
    answer = rig.call("duckboard.load", slot="walk", path=str(path), action_scale=0.3)
    assert "run it with --action-scale 0.8" in answer["fault"]["fix"]
    assert not load(rig, "walk", path).keys() & {"fault", "warnings"}


def test_what_already_runs_keeps_running_with_a_warning(tmp_path):
    path = write(tmp_path, action_scale="0.35")
    rig = Rig(tmp_path, f'[policy]\nwalk = "{path}"')
    assert "fault" not in change(rig, "duckboard.reload")
    assert "fault" not in load(rig, "walk", path)
    assert (rig.health()["healthy"], rig.slots()["walk"]["warning_codes"]) == (
        True,
        ["policy.action_scale"],
    )
    assert not load(rig, "walk", path, action_scale=0.35).keys() & {"fault", "warnings"}
    assert not rig.call("duckboard.load", slot="walk", path=str(path))["accepted"]
    assert rig.call("robot.loadPolicy", slot="walk", path=str(path))["accepted"], "its scale stays"


def test_beside_robotd_the_command_itself_refuses(tmp_path, socket_path):
    path = write(tmp_path, action_scale="0.35")
    with stock_robotd(socket_path) as robotd:
        for words in (["load", "walk"], ["skill", "add", "--duration=1", "bow"]):
            done = CliRunner().invoke(main, [*words, str(path), f"--socket={socket_path}"])
            assert (done.exit_code, "action_scale 0.35, but" in done.output) == (1, True)
        assert not {"robot.loadPolicy", "robot.setSkill"} & set(robotd.calls)


@pytest.mark.slow
def test_rehearse_warns_of_wild_actions(tmp_path):
    weights = np.zeros((61, 14))
    weights[5, 3] = 64_476
    path = models.linear(tmp_path / "wild.onnx", models.constant("w", weights), metadata=SOUND)
    report = json.loads(duckboard("rehearse", path, "--json").stdout)
    assert report["warning_codes"] == ["policy.wild_actions"]
    assert "left_knee reaches -64,476" in report["warnings"][0]

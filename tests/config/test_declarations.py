"""What a file declares, held to the robot and to the slot that it is in."""

import json

import numpy as np
import pytest

from duckboard.model.metadata import HOME, JOINT_ORDER
from tests.support import models
from tests.support.commands import duckboard
from tests.support.rig import Rig, shared_gate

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


@pytest.mark.parametrize(
    ("manifest", "metadata", "said"),
    [
        (None, {"action_scale": "0.35"}, "action_scale 0.35, but the robot uses 0.9"),
        (None, {"action_scale": "[0.35, 0.35]"}, "action_scale 0.35, but"),
        ({"action_scale": 0.35}, {}, "manifest gives action_scale 0.35, but"),
        (
            None,
            {"observation_names": "gravity,gyro"},
            f"gravity,gyro, but the robot sends {BLOCKS}",
        ),
        ({"robot": {"control_hz": 100}}, {}, "control_hz 100, but the robot's rate is 50"),
    ],
)
def test_a_contradiction_is_a_warning_with_both_values(tmp_path, manifest, metadata, said):
    (warning,) = shared_gate().validate(write(tmp_path, manifest, **metadata)).warnings
    assert said in warning.text


@pytest.mark.parametrize(
    "metadata",
    [
        {},
        {"action_scale": "nan"},
        {"observation_names": f"{BLOCKS},head_command,phase,body_command"},
        {
            "joint_names": f"passive_wheel,{SOUND['joint_names']},passive_2",
            "default_joint_pos": f"0.5,{SOUND['default_joint_pos']},0",
        },
    ],
)
def test_a_sound_file_has_no_warning(tmp_path, metadata):
    assert shared_gate().validate(write(tmp_path, **metadata)).warnings == ()


def test_a_slot_judges_the_kind_and_the_scale_that_it_uses(tmp_path):
    path = write(tmp_path, {"kind": "episodic"}, action_scale="0.35")
    rig = Rig(tmp_path)
    assert rig.call("robot.loadPolicy", slot="walk", path=str(path))["accepted"]
    rig.tick()
    assert rig.slots()["walk"]["warning_codes"] == ["policy.episodic", "policy.action_scale"]
    rig = Rig(tmp_path, f'[policy]\nroulade = "{path}"\naction_scale = 0.35')
    assert rig.slots()["roulade"]["warnings"] == []


def test_rehearse_warns_of_wild_actions(tmp_path):
    weights = np.zeros((61, 14))
    weights[5, 3] = 64_476
    path = models.linear(tmp_path / "wild.onnx", models.constant("w", weights), metadata=SOUND)
    report = json.loads(duckboard("rehearse", path, "--json").stdout)
    assert report["warning_codes"] == ["policy.wild_actions"]
    assert "left_knee reaches -64,476" in report["warnings"][0]

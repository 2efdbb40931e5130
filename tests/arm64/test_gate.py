"""The trained policies meet the ARM64 bundle's gate, and act there as they do on x86-64."""

import json
import subprocess

import numpy as np
import pytest

from tests.support.commands import duckboard
from tools.bundle.build import unpacked_bundle
from tools.emulation.user_mode import emulator_command

ACCEPTED = (
    "duck/ground_pick.onnx",
    "duck/stand.onnx",
    "duck/walk.onnx",
    "duck/walk_rough.onnx",
    "exporters/rsl_rl_lstm.onnx",
    "exporters/tf2onnx.onnx",
    "exporters/torch_external.onnx",
)
REFUSED = {
    "refused/input_not_named_obs.onnx": "has no input named obs; its inputs are: input",
    "refused/int64_actions.onnx": "observation width is 162, expected 61",
    "refused/legacy_51_wide.onnx": "observation width is 51, expected 61",
    "refused/symlink_saved_as_text.onnx": "is text that names another file",
    "refused/two_outputs.onnx": "observation width is 40, expected 61",
}


@pytest.fixture(scope="module")
def on_arm64():
    prefix = emulator_command(unpacked_bundle("arm64"))

    def run(*arguments, exit_code=0):
        done = subprocess.run([*prefix, *arguments, "--json"], capture_output=True, text=True)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


def test_every_trained_policy_gets_its_verdict(on_arm64, shared):
    policies = shared / "policies"
    files = sorted(policies.rglob("*.onnx"))
    names = [str(file.relative_to(policies)) for file in files]
    assert names == [*ACCEPTED, *REFUSED]

    report = on_arm64("check", "--run", "--timeout", "120", *files, exit_code=1)

    verdicts = dict(zip(names, report["files"], strict=True))
    assert [name for name in names if verdicts[name]["ok"]] == list(ACCEPTED)
    assert [name for name in ACCEPTED if verdicts[name]["recurrent"]] == [ACCEPTED[4]]
    for name, message in REFUSED.items():
        assert message in verdicts[name]["error"]["message"]
    here = json.loads(duckboard("check", "--json", *files).stdout)["files"]
    for key in ("digest", "needs_runtime", "error"):
        assert [file[key] for file in report["files"]] == [file[key] for file in here]


@pytest.mark.parametrize("name", ACCEPTED)
def test_actions_are_within_1e_5_of_x86_64(name, on_arm64, shared, tmp_path):
    observations = np.random.default_rng(0).normal(scale=0.3, size=(100, 61))
    observations[:, 5] -= 1  # gravity points down
    trace = tmp_path / "trace.json"
    steps = [{"obs": row, "reset": step == 60} for step, row in enumerate(observations.tolist())]
    trace.write_text(json.dumps(steps))
    arguments = ("rehearse", shared / "policies" / name, trace)

    there = np.array(on_arm64(*arguments)["actions"])
    here = np.array(json.loads(duckboard(*arguments, "--json").stdout)["actions"])

    assert there.shape == here.shape == (100, 14)
    assert here.std(axis=0).max() > 0.01
    difference = np.abs(there - here).max()
    print(f"largest difference: {difference:.1e}")
    assert difference <= 1e-5

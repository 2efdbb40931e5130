import json

import numpy as np
import pytest
from click.testing import CliRunner

from duckboard.cli.main import main
from duckboard.model.file import read_model
from duckboard.policy.network import standing_observation
from duckboard.policy.synthetic import write_synthetic
from tests.support import models
from tests.support.commands import duckboard

OBSERVATIONS = np.random.default_rng(2).normal(size=(12, 61))
LIKE_WINDOWS = """
import os, select, signal, sys
import psutil  # which has its own code for each system
sys.modules.update(dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"]))
del os.fork, os.killpg, os.fchown, signal.alarm, select.poll
"""


@pytest.fixture
def run(gate, monkeypatch):
    """A command in this process, on the gate that is already warm."""
    monkeypatch.setattr("duckboard.policy.gate.Gate", lambda *_, **__: gate)
    monkeypatch.setattr(gate, "close", lambda: None)
    return lambda *args: CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def test_check_goes_on_after_a_bad_file(run, tmp_path):
    old = write_synthetic(tmp_path / "old.onnx", observation_width=51)
    good = write_synthetic(tmp_path / "good.onnx")
    done = run("check", "--json", old, tmp_path / "absent.onnx", good)
    report = json.loads(done.stdout)
    assert (done.exit_code, report["ok"]) == (1, False)
    assert [file["ok"] for file in report["files"]] == [False, False, True]
    refused, _, passed = report["files"]
    assert refused["error"]["message"] == "observation width is 51, expected 61"
    assert (passed["path"], passed["digest"]) == (str(good), read_model(good).digest)
    assert (passed["needs_runtime"], passed["warnings"], passed["error"]) == ("1.23", [], None)
    assert refused.keys() <= passed.keys()


def test_check_takes_the_files_that_a_folders_manifest_lists(run, tmp_path):
    for name in ("one/policy", "set/walk", "set/kick", "set/unlisted"):
        write_synthetic(tmp_path / f"{name}.onnx")
    single = write_json(tmp_path / "one/manifest.json", {"name": "bow"})
    listed = [{"file": "walk.onnx"}, {"file": "kick.onnx", "action_len": 15}, {"file": "gone.onnx"}]
    write_json(tmp_path / "set/manifest.json", {"policies": listed})
    assert run("check", single).exit_code == 0
    files = json.loads(run("check", "--json", single.parent, tmp_path / "set").stdout)["files"]
    assert {file["path"].removeprefix(str(tmp_path)): file["ok"] for file in files} == {
        "/one/policy.onnx": True,
        "/set/walk.onnx": True,
        "/set/kick.onnx": False,
        "/set/gone.onnx": False,
    }


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (None, "is a folder with no manifest.json"),
        ('{"policies": []}', "lists no policy"),
        ("{}" + " " * 2**20, "over the limit of 1 MiB"),
    ],
    ids=["absent", "empty", "huge"],
)
def test_a_folder_with_nothing_to_check_does_not_pass(run, tmp_path, manifest, message):
    if manifest:
        (tmp_path / "manifest.json").write_text(manifest)
    done = run("check", tmp_path)
    assert done.exit_code == 1
    assert message in done.stdout


def test_a_models_text_cannot_drive_the_terminal(run, model):
    models.linear(model, metadata={"joint_names": "\x1b]owned\x07,left_knee"})
    done = run("check", model)
    assert done.exit_code == 1
    assert "joint 0 is \\x1b]owned\\x07" in done.stdout


@pytest.mark.parametrize("options", [("--runtime", "latest"), ("--config", "robotd.toml")])
def test_options_that_make_no_sense_are_usage_errors(run, model, options):
    assert run("check", model, *options).exit_code == 2


def test_check_without_paths_validates_the_slots(run, tmp_path):
    old = write_synthetic(tmp_path / "old.onnx", observation_width=51)
    (tmp_path / "robotd.toml").write_text(f'[policy]\nstand = "{old}"')
    done = run("check", "--json", "--config", tmp_path / "robotd.toml", "--policy-dir", tmp_path)
    errors = {slot["slot"]: slot["error"] for slot in json.loads(done.stdout)["slots"]}
    assert done.exit_code == 1
    assert "observation width is 51, expected 61" in errors["stand"]


def test_check_itself_imports_neither_onnxruntime_nor_numpy(model, at_startup):
    at_startup(
        "import sys\nif '-P' not in sys.orig_argv: sys.modules.update(numpy=None, onnxruntime=None)"
    )
    done = duckboard("check", "--run", "--runtime", "v1.28.0", write_synthetic(model))
    assert (done.returncode, done.stderr) == (0, "")
    assert "judged for 1.28.0" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("command", ["check", "rehearse"])
def test_both_commands_work_without_what_windows_lacks(model, at_startup, command):
    at_startup(LIKE_WINDOWS)
    done = duckboard(command, write_synthetic(model))
    assert (done.returncode, done.stderr) == (0, "")
    assert "needs onnxruntime 1.23 or newer" in done.stdout


def test_rehearse_equals_onnxruntime_driven_directly(run, model, tmp_path):
    write_synthetic(model, recurrent=True)
    steps = [{"obs": row.tolist(), "reset": n == 5} for n, row in enumerate(OBSERVATIONS)]
    report = json.loads(run("rehearse", "--json", model, write_json(tmp_path / "t", steps)).stdout)
    assert report["actions"] == models.drive_directly(model, OBSERVATIONS, resets=[5]).tolist()
    assert report["actions"] != models.drive_directly(model, OBSERVATIONS).tolist()
    latency = report["latency_ms"]
    assert 0 < latency["p50"] <= latency["p95"] <= latency["p99"] <= latency["max"]


def test_without_a_trace_the_robot_stands_and_sees_its_previous_action(run, model):
    actions = json.loads(run("rehearse", "--json", write_synthetic(model)).stdout)["actions"]
    observations = np.tile(standing_observation(), (1000, 1))
    observations[1:, 34:48] = actions[:-1]
    assert actions == models.drive_directly(model, observations).tolist()


def test_a_nan_in_a_trace_is_blamed_on_its_step_and_block(run, model, tmp_path):
    steps = [{"obs": [0] * 61}, {"obs": [0] * 20 + [float("nan")] * 41}]
    done = run("rehearse", write_synthetic(model), write_json(tmp_path / "trace.json", steps))
    assert done.exit_code == 1
    assert (
        "trace.json: step 1: the observation is not finite in its joint velocities" in done.stderr
    )

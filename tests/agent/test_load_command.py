import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from duckboard.policy.synthetic import write_synthetic
from tests.support import models
from tests.support.agent import running_agent
from tests.support.commands import duckboard
from tests.support.policy_sets import write_set


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with running_agent(tmp_path_factory.mktemp("agent")) as running:
        yield running


@pytest.mark.slow
def test_the_copy_has_side_files_and_manifest_and_outlives_the_original(shared, tmp_path):
    upload = tmp_path / "upload"
    upload.mkdir()
    for file in (shared / "policies/exporters").glob("torch_external.*"):
        shutil.copy(file, upload)
    (upload / "manifest.json").write_text('{"obs_len": 61}')
    with running_agent(tmp_path) as agent:
        done = agent.cli("load", "stand", "torch_external.onnx", cwd=upload)
        assert done.returncode == 0, done.stderr
        assert "swapped" in done.stdout
    shutil.rmtree(upload)
    with running_agent(tmp_path, None) as agent:
        stand = agent.settle()["stand"]
        assert stand["error"] is None
        assert Path(stand["path"]).parent == agent.state_dir / "store" / stand["digest"]
        assert Path(stand["path"]).with_name("manifest.json").exists()


@pytest.mark.slow
def test_load_prints_the_warnings_and_reset_puts_the_default_back(agent, tmp_path):
    bare = models.linear(tmp_path / "bare.onnx")
    done = agent.cli("load", "roulade", bare, "--in-place")
    assert "warning: roulade: " in done.stdout
    assert agent.settle()["roulade"]["path"] == str(bare)
    (slot,) = json.loads(agent.cli("reset", "Roulade", "--json").stdout)["slots"]
    assert slot["path"] == str(agent.policy_dir / "roulade.onnx")


def test_a_refused_file_is_named_as_given_and_leaves_no_copy(agent, tmp_path):
    old = write_synthetic(tmp_path / "old.onnx", observation_width=51)
    done = agent.cli("load", "walk", old)
    assert done.returncode == 1
    assert f"{old}: observation width is 51, expected 61" in done.stderr
    assert "blame:    the file" in done.stderr
    assert not list(agent.state_dir.rglob("old.onnx"))


def test_a_load_that_fails_later_ends_with_its_error(agent, tmp_path):
    nans = models.linear(tmp_path / "nan.onnx", models.constant("w", models.WEIGHTS * np.nan))
    done = agent.cli("load", "kick_left", nans)
    assert done.returncode == 1
    assert "kick_left did not load, and still runs" in done.stderr
    assert "non-finite" in done.stderr


def test_without_a_daemon_status_says_so(socket_path):
    done = duckboard("status", "--socket", socket_path, "--json")
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (1, "daemon.unreachable")


def test_text_that_the_terminal_cannot_encode_is_spelled_out(tmp_path):
    duck = write_synthetic(tmp_path / "鸭.onnx")
    done = duckboard("check", duck, env={"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, "\\u9e2d.onnx" in done.stdout) == (0, True)


@pytest.mark.slow
def test_a_load_accepted_just_before_a_restart_applies_after_it(tmp_path):
    new = write_synthetic(tmp_path / "new.onnx", hidden=(512, 256))
    with running_agent(tmp_path) as agent:
        agent.ask("robot.loadPolicy", slot="stand", path=str(new))
        assert agent.stop() == 0
    assert str(new) in agent.config.read_text()


@pytest.mark.slow
def test_the_same_model_with_another_manifest_leaves_the_first_copy_alone(agent, tmp_path):
    claims = {"a": {"obs_len": 61}, "b": {"policies": [{"file": "a.onnx", "obs_len": 51}]}}
    for slot, name in (("kick_left", "a"), ("kick_right", "b")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "manifest.json").write_text(json.dumps(claims[name]))
        file = write_synthetic(tmp_path / name / f"{name}.onnx", seed=77)
        assert agent.cli("load", slot, file).returncode == 0
    for slot, name in (("kick_left", "a"), ("kick_right", "b")):
        stored = Path(agent.settle()[slot]["path"]).with_name("manifest.json")
        assert json.loads(stored.read_text()) == claims[name]
        assert agent.cli("reset", slot).returncode == 0


def test_a_name_that_a_config_cannot_hold_is_refused_before_it_is_copied(agent, tmp_path):
    before = set(agent.state_dir.rglob("*"))
    done = agent.cli("load", "walk", write_synthetic(tmp_path / "a\x1b[31m\nb.onnx", seed=78))
    assert (done.returncode, "rename the file" in done.stderr) == (1, True)
    assert set(agent.state_dir.rglob("*")) == before


@pytest.mark.slow
def test_a_load_into_a_broken_set_does_not_say_that_it_runs(tmp_path):
    (write_set(tmp_path / "set") / "alpha_sitstand.onnx").write_text("no model")
    with running_agent(tmp_path) as agent:
        said = agent.cli("load", "walk", write_synthetic(tmp_path / "a.onnx", seed=79)).stdout
    assert "now running" not in said
    assert "warning: the robot is unhealthy: policies are not loaded: the policy set" in said

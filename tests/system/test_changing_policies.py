"""The commands that change policies, against a real agent."""

import json
import signal
import subprocess

import psutil
import pytest

from duckboard.files import MIB
from duckboard.model.protobuf import encode
from duckboard.policy.synthetic import synthetic_model, write_synthetic
from tests.support import models
from tests.support.agent import running_agent
from tests.support.commands import DUCKBOARD
from tests.support.policy_sets import only_walk
from tests.support.wrong_exports import action_scale, nine_wrong_exports


def document(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with running_agent(tmp_path_factory.mktemp("agent")) as running:
        yield running


def test_the_twin_refuses_a_wrong_export_and_survives_a_forced_wild_one(tmp_path, shared):
    good = shared / "trained/walk.onnx"
    knees = nine_wrong_exports(shared, tmp_path / "wrong")["knees_reversed"]
    wild = action_scale(57).export(good, tmp_path / "wild.onnx")
    config = only_walk(good) + "[safety]\ndeadman_ms = 600000\n"
    with running_agent(tmp_path, config, body="twin") as agent:
        agent.enable()
        agent.ask("robot.move", vx=0.2)
        done = agent.cli("load", "walk", knees)
        assert done.returncode == 1
        assert f"{knees}: failed its trial" in done.stderr
        assert "knee" in done.stderr.partition("Likely cause")[2]
        assert agent.label() == "walk"
        assert agent.call("duckboard.status")["falls"] == 0

        agent.cli("load", "walk", wild, "--no-trial")
        agent.wait_for(lambda: "failed its probation" in str(agent.settle()["walk"]["warnings"]))
        assert agent.settle()["walk"]["path"] == str(good)
        assert "failed its probation" in agent.cli("status").stdout
        assert not agent.call("duckboard.status")["enabled"]
        rows = document(agent.cli("history", "walk", "--json"))["history"]
        assert [(row["source"], row["state"]) for row in rows[:2]] == [
            (str(good), "running"),
            (str(wild), "withdrawn"),
        ]


def test_doctor_warns_of_a_policy_that_started_untried_and_falls(tmp_path, shared):
    knees = nine_wrong_exports(shared, tmp_path / "wrong")["knees_reversed"]
    with running_agent(tmp_path, only_walk(knees), body="twin") as agent:
        assert "trial" not in agent.settle()["walk"]
        report = json.loads(agent.cli("doctor", "--json", "--timeout=240").stdout)
    severities = {each["id"]: each["severity"] for each in report["findings"]}
    assert (report["slots"][0]["trial"], severities["policy.failed_trial"]) == ("failed", "warning")


def test_no_load_of_several_at_once_claims_anothers_file(agent, tmp_path):
    files = [write_synthetic(tmp_path / f"{seed}.onnx", seed=seed) for seed in range(3)]
    words = [*DUCKBOARD, "load", "stand", "--json", "--in-place", "--socket", agent.socket]
    agent.process.send_signal(signal.SIGSTOP)  # so that it hears all three at once
    try:
        loads = [psutil.Popen([*words, file], stdout=subprocess.PIPE) for file in files]
        agent.wait_for(
            lambda: all(p.net_connections("unix") and p.status() == "sleeping" for p in loads)
        )
    finally:
        agent.process.send_signal(signal.SIGCONT)
    for file, process in zip(files, loads, strict=True):
        said = json.loads(process.communicate()[0])
        if process.returncode:
            assert said["error"]["code"] == "load.replaced"
        else:
            assert said["slots"][0]["path"] == str(file)


def test_large_files_are_refused_before_the_agent_outgrows_its_unit(tmp_path):
    file, model = tmp_path / "large.onnx", synthetic_model(hidden=(3900, 3900))
    with running_agent(tmp_path) as agent:
        for slot in "kick_left", "kick_right", "roulade", "stand":
            file.write_bytes(model + encode((6, slot)))  # another doc_string gives another digest
            assert file.stat().st_size > 56 * MIB
            done = agent.cli("load", slot, file, "--in-place", "--json")
            if done.returncode:
                break
        assert slot in ("roulade", "stand"), done.stdout
        assert "over the memory budget" in json.loads(done.stdout)["error"]["message"]


def test_tuning_shows_in_status_and_undo_brings_it_back(agent, tmp_path):
    (tmp_path / "best").mkdir()
    write_synthetic(tmp_path / "best/policy.onnx", seed=7)
    assert agent.cli("load", "walk", tmp_path / "best", "--gain", "150").returncode == 0
    assert agent.cli("reset", "walk").returncode == 0
    assert "gain 150" not in agent.cli("status").stdout
    assert "gain 150" in agent.cli("undo", "walk").stdout
    assert "gain 150" in agent.cli("status").stdout
    assert "best/policy.onnx" in agent.cli("history").stdout
    assert agent.cli("load", "walk", tmp_path / "best", "--action-scale", "nan").returncode == 2


def test_a_skill_takes_its_defaults_from_its_manifest(agent, tmp_path):
    models.linear(tmp_path / "policy.onnx")
    assert "no duration" in agent.cli("skill", "add", "bow", tmp_path).stderr
    manifest = {"duration_s": 2.5, "action_scale": 0.4, "entry_pose": "seated"}
    manifest["command"] = {"twist": [1, 0, 0]}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    bow = document(agent.cli("skill", "add", "bow", tmp_path, "--json"))["skill"]
    wanted = {"duration": 2.5, "action_scale": 0.4, "command": [1, 0, 0], "entry_pose": "seated"}
    assert bow.items() >= wanted.items()
    assert "1 s" in agent.cli("skill", "add", "bow", tmp_path, "--duration", "1").stdout
    assert "bow" in agent.cli("skill", "list").stdout
    assert agent.cli("skill", "remove", "bow").returncode == 0
    assert "bow" not in agent.cli("skill", "list").stdout


def test_reload_says_how_it_ended(agent):
    write_synthetic(agent.policy_dir / "roulade.onnx", seed=9)
    before = agent.settle()["roulade"]["digest"]
    assert document(agent.cli("reload", "--json"))["slots"][-1]["digest"] != before
    (agent.policy_dir / "roulade.onnx").unlink()
    done = agent.cli("reload")
    assert (done.returncode, "roulade.onnx: no such file" in done.stderr) == (1, True)

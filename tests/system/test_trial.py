"""The `trial` command, with its throwaway processes."""

import hashlib
import os
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest

from duckboard.slots.history_file import history_file
from tests.support.commands import DUCKBOARD, duckboard
from tests.support.trials import trial_json
from tests.support.trouble import bloats_when_walking, hangs_when_walking
from tests.support.waiting import wait_for
from tests.support.wrong_exports import MISTAKES, Mistake

# Only the throwaway process loses `resource`: psutil needs it on Linux.
WITHOUT_FORK = "del os.fork, signal.alarm\nif sys.flags.safe_path: sys.modules['resource'] = None"
# With DUCKBOARD_ALL_MISTAKES=1 it explains them all, which takes several minutes.
EXPLAINED = MISTAKES if os.environ.get("DUCKBOARD_ALL_MISTAKES") else ("isaac_lab", "strong")


@pytest.fixture
def walk(shared):
    return shared / "today/walk.onnx"


@pytest.fixture
def starting_with(tmp_path):
    """The environment in which every Python first runs some code."""

    def environment(code):
        (tmp_path / "sitecustomize.py").write_text(code)
        return {"PYTHONPATH": str(tmp_path)}

    return environment


def test_a_folder_is_ranked_and_only_the_sound_policies_pass(shared, walk, tmp_path):
    subprocess.run([sys.executable, shared / "today/misexport.py", tmp_path], check=True)
    shutil.copy(shared / "policies/duck/walk.onnx", tmp_path / "another_robot.onnx")
    (tmp_path / "cut.onnx").write_bytes(walk.read_bytes()[:1000])
    random = np.random.default_rng(0)
    nudged = Mistake(*(np.diag(random.uniform(0.96, 1.04, width)) for width in (61, 14)))
    sound = [walk, walk.with_name("walk_untuned.onnx"), nudged.export(walk, tmp_path / "z.onnx")]
    status, document = trial_json(tmp_path, *sound[:2])
    policies = document["policies"]
    assert (status, [each["verdict"] for each in policies]) == (1, 3 * ["passed"] + 11 * ["failed"])
    assert {each["path"] for each in policies[:3]} == set(map(str, sound))
    assert policies[-1]["error"]["code"] == "policy.not_a_model"


@pytest.mark.parametrize("name", EXPLAINED)
def test_the_true_cause_is_named_first(walk, tmp_path, name):
    mistake, code, words = MISTAKES[name]
    _, document = trial_json(mistake.export(walk, tmp_path / "wrong.onnx"), "--explain")
    (policy,) = document["policies"]
    if policy["verdict"] == "passed" and len(EXPLAINED) == len(MISTAKES):
        pytest.skip("the gait survives this mistake")
    assert policy["causes"][0]["code"] == code
    assert words in policy["causes"][0]["message"]


def test_it_compares_with_a_reference_and_writes_the_page(walk, tmp_path):
    page = tmp_path / "trial.html"
    done = duckboard("trial", walk, "--gain", 170, "--against", walk, "--html", page)
    assert done.returncode == 0
    (difference,) = (line for line in done.stdout.splitlines() if "difference from REF" in line)
    assert any(float(figure) for figure in difference.split()[:11])
    assert "<svg" in page.read_text(encoding="utf-8")


def test_an_authors_model_is_used_in_place_of_the_twin(shared):
    prototype = shared / "policies/duck/stand.onnx", "--slot", "stand"
    assert trial_json(*prototype, "--model", shared / "sim/microduck.xml")[0] == 1
    today = shared / "today/stand.onnx", "--slot", "stand"
    assert trial_json(*today, "--model", shared / "sim/microduck.xml")[0] == 0
    status, document = trial_json(*today, "--model", shared / "sim/duck.xml")
    assert (status, document["policies"][0]["warning_codes"]) == (1, ["trial.unlike_model"])


def test_the_walk_beside_a_move_has_its_stored_tuning(walk, tmp_path):
    strong = MISTAKES["strong"][0].export(walk, tmp_path / "strong.onnx")
    (config := tmp_path / "robotd.toml").write_text(f"[policy]\nwalk = '{strong}'\n")
    move = walk.with_name("stand.onnx"), "--slot", "kick_left", "--config", config

    def verdict():
        return trial_json(*move, "--state-dir", tmp_path)[1]["policies"][0]["verdict"]

    entry = {"role": "walk", "state": "running", "path": str(strong)}
    entry["digest"] = hashlib.sha256(strong.read_bytes()).hexdigest()
    assert verdict() != "passed"
    history_file(tmp_path).write({"entries": [{**entry, "tuning": {"action_scale": 0.225}}]})
    assert verdict() == "passed"


def test_a_damaged_model_is_named(shared, walk, tmp_path):
    cut = tmp_path / "cut.xml"
    cut.write_bytes((shared / "sim/microduck.xml").read_bytes()[:2000])
    status, document = trial_json(walk, "--model", cut)
    assert (status, document["error"]["code"], document["error"]["path"]) == (
        1,
        "twin_model",
        str(cut),
    )


def test_a_missing_mujoco_is_a_fault_of_the_installation(walk, starting_with):
    done = duckboard("trial", walk, env=starting_with("import sys; sys.modules['mujoco'] = None"))
    assert done.returncode == 3
    assert "mujoco-core" in done.stderr


def test_rollers_are_inconclusive(walk, tmp_path):
    (config := tmp_path / "robotd.toml").write_text('[policy]\nmode = "roller"\n')
    status, document = trial_json(walk, "--config", config)
    assert (status, document["policies"][0]["verdict"]) == (0, "inconclusive")


@pytest.mark.parametrize("system", ["", WITHOUT_FORK])
def test_a_hang_or_a_bloat_in_mid_trial_costs_only_that_file(walk, tmp_path, starting_with, system):
    hangs = hangs_when_walking(walk, tmp_path / "hangs.onnx")
    bloats = bloats_when_walking(walk, tmp_path / "bloats.onnx", 2e8)
    env = starting_with(f"import os, signal, sys\n{system}")
    _, document = trial_json(hangs, bloats, walk, "--timeout", 3, env=env)
    reasons = {each["path"]: str(each["reasons"]) for each in document["policies"]}
    assert reasons[str(walk)] == "[]"
    assert "made no progress" in reasons[str(hangs)]
    assert "memory" in reasons[str(bloats)]


def test_a_hung_trial_ends_with_its_parent(walk, tmp_path):
    def simulating(parent):
        for child in psutil.Process(parent.pid).children():
            if any("mujoco" in each.path for each in child.memory_maps()):
                return child

    hangs = hangs_when_walking(walk, tmp_path / "hangs.onnx")
    with subprocess.Popen([*DUCKBOARD, "trial", "--timeout", "600", hangs]) as parent:
        try:
            worker = wait_for(lambda: simulating(parent))
        finally:
            parent.kill()
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)

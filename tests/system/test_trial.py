"""The `trial` command, with its throwaway processes."""

import hashlib
import os
import shutil
import subprocess

import numpy as np
import psutil
import pytest

from duckboard import trial_policies
from duckboard.slots.history_file import history_file
from tests.support.commands import DUCKBOARD, duckboard
from tests.support.trials import trial_json
from tests.support.trouble import bloats_when_walking, hangs_when_walking
from tests.support.waiting import wait_for
from tests.support.wrong_exports import MISTAKES, Mistake, nine_wrong_exports

# Only the throwaway process loses `resource`: psutil needs it on Linux.
WITHOUT_FORK = "del os.fork, signal.alarm\nif sys.flags.safe_path: sys.modules['resource'] = None"
# With DUCKBOARD_ALL_MISTAKES=1 it explains them all, which takes several minutes.
EXPLAINED = MISTAKES if os.environ.get("DUCKBOARD_ALL_MISTAKES") else ("isaac_lab", "strong")


@pytest.fixture
def walk(shared):
    return shared / "trained/walk.onnx"


@pytest.fixture
def starting_with(tmp_path):
    """The environment in which every Python first runs some code."""

    def environment(code):
        (tmp_path / "sitecustomize.py").write_text(code)
        return {"PYTHONPATH": str(tmp_path)}

    return environment


def test_a_folder_is_ranked_and_only_the_sound_policies_pass(shared, tmp_path):
    nine_wrong_exports(shared, tmp_path)
    shutil.copy(shared / "policies/duck/walk.onnx", tmp_path / "another_robot.onnx")
    (tmp_path / "cut.onnx").write_bytes((shared / "trained/walk.onnx").read_bytes()[:1000])
    others = shared / "trained", *(shared / "today").glob("walk*.onnx")
    status, document = trial_json(tmp_path, *others, "--bodies=0")
    policies = document["policies"]
    assert (status, [each["verdict"] for each in policies]) == (1, 4 * ["passed"] + 14 * ["failed"])
    passed = {os.path.basename(each["path"]): each for each in policies[:4]}
    assert [passed[name]["warnings"] for name in ("walk.onnx", "walk_earlier.onnx")] == [[], []]
    assert "trial.late_start" in passed["walk_reluctant.onnx"]["warning_codes"]
    veering = passed["walk_veering.onnx"]
    assert (veering["rank"], veering["warning_codes"]) == (4, ["trial.drifts"])
    assert policies[-1]["error"]["code"] == "policy.not_a_model"
    assert set(document["setup"]["versions"]) == {"duckboard", "onnxruntime", "mujoco-core"}
    assert veering["tuning"]["action_scale"] == 0.9


def test_from_python_a_close_copy_shares_the_rank(walk, tmp_path):
    random = np.random.default_rng(0)
    nudged = Mistake(*(np.diag(random.uniform(0.99, 1.01, width)) for width in (61, 14)))
    result = trial_policies([walk, nudged.export(walk, tmp_path / "z.onnx")], bodies=3, seed=1)
    assert (result.ok, [each.rank for each in result.policies]) == (True, [1, 1])
    assert result.policies[0].scores["largest_delay"].interval is not None
    with pytest.raises(ValueError, match="action_scale"):
        trial_policies(walk, action_scale=-1)
    with pytest.raises(TypeError, match="scale"):
        trial_policies(walk, scale=1)


def test_a_policy_that_is_clearly_worse_fails_only_with_the_flag(walk):
    words = walk.with_name("walk_veering.onnx"), "--against", walk, "--bodies=0"
    assert duckboard("trial", *words).returncode == 0
    status, document = trial_json(*words, "--fail-if-worse")
    (policy,) = document["policies"]
    assert (status, document["ok"], policy["versus"]) == (1, False, "worse")
    assert duckboard("trial", walk, "--fail-if-worse").returncode == 2


def test_a_robots_own_figures_are_read_from_its_file(walk, tmp_path):
    (robot := tmp_path / "duck.json").write_text('{"schema_version": 1, "delay_ms": 70}')
    status, document = trial_json(walk, "--robot", robot)
    assert (status, document["policies"][0]["verdict"]) == (1, "failed")
    assert document["setup"]["figures"]["delay_ms"] == 70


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
    done = duckboard("trial", walk, "--gain=170", "--against", walk, "--html", page, "--bodies=0")
    assert done.returncode == 0
    (forward,) = (line for line in done.stdout.splitlines() if line.startswith("forward"))
    assert float(forward.split()[-1]) < 0
    assert "gain 170" in done.stdout
    assert "<svg" in page.read_text(encoding="utf-8")


def test_an_authors_model_is_used_in_place_of_the_twin(shared):
    prototype = shared / "policies/duck/stand.onnx", "--slot=stand", "--bodies=0"
    assert trial_json(*prototype, "--model", shared / "sim/microduck.xml")[0] == 1
    trained = shared / "trained/stand.onnx", "--slot=stand", "--bodies=0"
    assert trial_json(*trained, "--model", shared / "sim/microduck.xml")[0] == 0
    status, document = trial_json(*trained, "--model", shared / "sim/duck.xml")
    assert (status, document["policies"][0]["warning_codes"]) == (1, ["trial.unlike_model"])


def test_the_walk_beside_a_move_has_its_stored_tuning(walk, tmp_path):
    strong = MISTAKES["strong"][0].export(walk, tmp_path / "strong.onnx")
    (config := tmp_path / "robotd.toml").write_text(f"[policy]\nwalk = '{strong}'\n")
    move = walk.with_name("stand.onnx"), "--slot", "kick_left", "--config", config, "--bodies=0"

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
    _, document = trial_json(hangs, bloats, walk, "--timeout=3", "--bodies=0", env=env)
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

"""What drives a robot has finished its proofs, with the tuning that it runs with."""

import errno
import itertools
import json
import shutil
import signal
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
from onnx import helper, numpy_helper

from duckboard import state_file
from duckboard.bodies.twin.body import TwinBody
from duckboard.config import editing
from duckboard.model.file import read_model
from duckboard.policy.network import open_network
from duckboard.policy.practice import write_practice
from duckboard.policy.synthetic import write_synthetic
from duckboard.trial import short
from tests.support import models
from tests.support.agent import running_agent
from tests.support.changes import answer, change, ended, history, load, upkeep
from tests.support.policy_sets import DEFAULT_FILES, write_set
from tests.support.rig import Rig, shared_gate
from tests.support.waiting import wait_for

WALK_ONLY = "[policy]\n" + "".join(f'{slot} = "none"\n' for slot in DEFAULT_FILES if slot != "walk")
NO_SKILLS = "".join(f'{slot} = "none"\n' for slot in DEFAULT_FILES if slot not in ("walk", "stand"))


def sound(path, factor=1.01):
    return write_practice(path, action_factors=factor)


def falling(path):
    """Every joint reversed, at four times the scale: it cannot even stand."""
    return write_practice(path, action_factors=-4)


def unable_to_stand(path):
    """The practice gait while it is told to move, and a falling one while it is not."""
    model = onnx.load(sound(path))
    graph, twist = model.graph, np.zeros((61, 1), np.float32)
    twist[48:51] = 1
    obs, actions = graph.input[0].name, graph.output[0].name
    last = next(node for node in graph.node if actions in node.output)
    last.output[0] = "moving"
    constants = {"twist_rows": twist, "least": np.float32(1e-3), "reversed": np.float32(-4)}
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    graph.node.extend(
        [
            helper.make_node("Abs", [obs], ["sizes"]),
            helper.make_node("MatMul", ["sizes", "twist_rows"], ["speed"]),
            helper.make_node("Less", ["speed", "least"], ["still"]),
            helper.make_node("Mul", ["moving", "reversed"], ["falling"]),
            helper.make_node("Where", ["still", "falling", "moving"], [actions]),
        ]
    )
    onnx.save(model, path)
    return path


def wild(path):
    return models.linear(path, models.constant("w", models.WEIGHTS * 500))


def on_twin(folder, config=WALK_ONLY):
    """A robot whose default walk is the practice gait. None starts it again as it was left."""
    if not (folder / "set").exists():
        write_practice(folder / "set/velstand.onnx")
    return Rig(folder, config, body=TwinBody())


def driving(rig, slot="walk"):
    rig.tick()
    network = rig.controller.motions.networks.get(slot)
    return network and network.digest


def digest(path):
    return read_model(path).digest


def default_walk(folder):
    return folder / "set/velstand.onnx"


def trial_process(parent):
    def find():
        for child in parent.children():
            try:
                if child.cmdline()[-1:] == ["once"]:
                    return child
            except psutil.Error:
                continue
        return None

    return wait_for(find, 120)


def let_upkeep_run(rig):
    for _ in range(3):
        upkeep(rig)
        rig.tick(5)


@pytest.fixture
def disk(monkeypatch):
    """While `disk.full` is set, the config and the history cannot be written."""
    disk, write = type("Disk", (), {"full": False}), editing.write_atomically

    def write_if_there_is_room(path, content):
        if disk.full:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    for module in editing, state_file:
        monkeypatch.setattr(module, "write_atomically", write_if_there_is_room)
    return disk


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_trial_whose_process_is_killed_changes_nothing(tmp_path, number):
    rig = on_twin(tmp_path)
    config, before = rig.config.read_text(), driving(rig)
    ticket = answer(rig, "duckboard.load", slot="walk", path=str(falling(tmp_path / "bad.onnx")))
    trial_process(psutil.Process()).send_signal(number)
    upkeep(rig)
    assert ended(rig, ticket)["fault"]["code"] == "trial.unfinished"
    assert (rig.config.read_text(), driving(rig)) == (config, before)
    assert [row["state"] for row in history(rig, "walk")] == ["running"]


@pytest.mark.slow
def test_a_service_that_is_stopped_in_mid_trial_starts_again_as_it_was(tmp_path):
    write_practice(default_walk(tmp_path))
    with running_agent(tmp_path, WALK_ONLY, body="twin") as agent:
        config, service = agent.config.read_text(), psutil.Process(agent.process.pid)
        agent.enable()  # so that the agent outlives its children, while it ends the stride
        agent.ask("robot.loadPolicy", slot="walk", path=str(falling(tmp_path / "bad.onnx")))
        trial_process(service)
        for process in *service.children(recursive=True), service:
            process.terminate()
        assert agent.process.wait(120) == 0
    assert agent.config.read_text() == config
    assert driving(on_twin(tmp_path, None)) == digest(default_walk(tmp_path))


@pytest.mark.slow
def test_an_empty_stand_is_compared_with_the_walk_and_a_first_skill_with_nothing(tmp_path):
    rig, bad = on_twin(tmp_path), falling(tmp_path / "bad.onnx")
    assert load(rig, "stand", bad)["fault"]["code"] == "policy.failed_trial"
    assert driving(rig, "stand") is None
    (kick,) = load(rig, "kick_left", wild(tmp_path / "wild.onnx"))["slots"]
    assert (kick["error"], kick["warning_codes"][-1]) == (None, "trial.inconclusive")


@pytest.mark.slow
def test_a_network_too_slow_for_the_tick_is_refused_even_with_no_trial(tmp_path):
    rig, slow = Rig(tmp_path), models.looping(tmp_path / "slow.onnx", 30_000)
    before = driving(rig)
    assert load(rig, "walk", slow, trial=False)["fault"]["code"] == "policy.too_slow"
    assert (driving(rig), rig.config.read_text()) == (before, "")
    rig.config.write_text(f'[policy]\nwalk = "{slow}"')
    rig = Rig(tmp_path, None)
    assert (driving(rig), rig.slots()["walk"]["error_code"]) == (before, "policy.too_slow")


def test_a_robots_first_default_does_not_drive_if_it_is_too_slow_for_the_tick(tmp_path):
    models.looping(write_set(tmp_path / "set") / "alpha_sitstand.onnx", 30_000)
    (tmp_path / "robotd.toml").touch()
    rig = Rig(tmp_path, None)
    assert (driving(rig), driving(rig, "sitstand")) == (digest(default_walk(tmp_path)), None)
    assert rig.slots()["sitstand"]["error_code"] == "policy.too_slow"


@pytest.mark.parametrize(("step_ms", "codes"), [(11, []), (13, ["policy.slow"])])
def test_a_step_must_leave_the_bus_its_part_of_the_tick(tmp_path, monkeypatch, step_ms, codes):
    verdict = shared_gate().validate(write_synthetic(tmp_path / "mine.onnx", seed=1))
    monkeypatch.setattr(time, "thread_time", itertools.count(0, step_ms / 1000).__next__)
    assert [each.code for each in open_network(verdict, hz=50).warnings] == codes


@pytest.mark.slow
def test_stand_is_not_turned_off_under_a_walk_that_cannot_stand(tmp_path):
    walk, stand = unable_to_stand(tmp_path / "walk.onnx"), sound(tmp_path / "stand.onnx")
    rig = on_twin(tmp_path, f'[policy]\nwalk = "{walk}"\nstand = "{stand}"\n{NO_SKILLS}')
    fault = load(rig, "stand", "none")["fault"]
    assert (fault["code"], driving(rig, "stand")) == ("policy.failed_trial", digest(stand))
    assert "keep a policy in `stand`" in fault["fix"]
    load(rig, "stand", "none", trial=False)
    assert (driving(rig), driving(rig, "stand")) == (digest(walk), None)


@pytest.mark.slow
def test_a_walk_that_was_loaded_on_rollers_is_compared_with_the_last_one_on_feet(tmp_path):
    sound(tmp_path / "set/roller.onnx")
    write_practice(default_walk(tmp_path))
    rig = on_twin(tmp_path)
    rig.call("robot.setMode", mode="roller")
    rig.tick()
    load(rig, "walk", falling(tmp_path / "bad.onnx"))
    assert driving(rig) == digest(tmp_path / "bad.onnx")
    rig.call("robot.setMode", mode="walk")
    rig.tick()
    policies = rig.call("robot.policies")
    assert policies["mode"] == "roller"
    assert "failed its trial" in policies["change_error"]


@pytest.mark.slow
def test_the_configs_tuning_is_tried_at_a_reload_and_at_a_restart(tmp_path):
    rig = on_twin(tmp_path)
    scale = rig.controller.motions.walk.scale
    rig.config.write_text(f"{WALK_ONLY}action_scale = 9\n")
    assert change(rig, "duckboard.reload")["fault"]["code"] == "policy.failed_trial"
    for robot in rig, on_twin(tmp_path, None):
        robot.tick()
        assert (robot.controller.motions.walk.scale, robot.health()["degraded"]) == (scale, True)
    rig.config.write_text(f"{WALK_ONLY}action_scale = 0.91\n")
    rig = on_twin(tmp_path, None)
    assert (rig.controller.motions.walk.scale, rig.slots()["walk"]["trial"]) == (0.91, "passed")
    assert rig.health()["healthy"]


@pytest.mark.slow
@pytest.mark.parametrize("reloaded", [True, False])
@pytest.mark.parametrize("file", ["mine.onnx", "set/velstand.onnx"])
def test_a_bad_file_in_place_of_the_running_one_never_drives(tmp_path, monkeypatch, file, reloaded):
    default = digest(write_practice(default_walk(tmp_path)))
    override = f'walk = "{sound(tmp_path / file)}"\n' if file == "mine.onnx" else ""
    rig = on_twin(tmp_path, WALK_ONLY + override)
    upkeep(rig)
    falling(tmp_path / file)
    if reloaded:
        assert change(rig, "duckboard.reload")["fault"]["code"] == "policy.failed_trial"
    offered = []
    monkeypatch.setattr(
        type(rig.controller),
        "offered",
        property(lambda _: offered[-1], lambda _, table: offered.append(table)),
        raising=False,
    )
    rig = on_twin(tmp_path, None)
    assert {table.walk.network.digest for table in offered if table} == {default}
    assert rig.slots()["walk"]["error_code"] == "policy.failed_trial"
    assert rig.health()["degraded"]


@pytest.mark.slow
def test_startup_waits_for_no_trial_and_a_new_override_drives_after_its_own(tmp_path, monkeypatch):
    rig, mine = on_twin(tmp_path), sound(tmp_path / "mine.onnx")
    rig.config.write_text(f'{WALK_ONLY}walk = "{mine}"\n')
    monkeypatch.setattr(Rig, "start", lambda rig: rig.agent.changes.start())
    rig = on_twin(tmp_path, None)
    assert driving(rig) == digest(default_walk(tmp_path))
    assert rig.slots()["walk"]["error_code"] == "policy.awaits_trial"
    assert rig.call("robot.policies")["pending"]
    rig.agent.changes.finish_start()
    assert (driving(rig), rig.slots()["walk"]["trial"]) == (digest(mine), "passed")
    assert (rig.health()["healthy"], rig.slots()["walk"]["probation"]) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize("before", ["nothing", "robotd", "0.1.0", "0.2.0"])
def test_bytes_that_drove_before_an_update_or_a_take_over_keep_driving(tmp_path, before):
    bad, state = falling(tmp_path / "bad.onnx"), tmp_path / "state"
    (tmp_path / "robotd.toml").write_text(f'{WALK_ONLY}walk = "{bad}"\n')
    state.mkdir()
    if before == "robotd":
        (state / "taken-over").touch()
    elif before == "0.1.0":
        (state / "fallback").symlink_to("releases/0.1.0")
    elif before == "0.2.0":
        entry = {"role": "walk", "state": "running", "digest": digest(bad)}
        entries = [{**entry, "path": str(bad), "override": str(bad)}]
        (state / "slot-history.json").write_text(
            json.dumps({"schema_version": 1, "entries": entries})
        )
    for _ in range(2):
        rig = on_twin(tmp_path, None)
        if before == "nothing":
            assert driving(rig) == digest(default_walk(tmp_path))
        else:
            assert (driving(rig), rig.health()["healthy"]) == (digest(bad), True)
            assert "trial.untried" in rig.slots()["walk"]["warning_codes"]


@pytest.mark.parametrize("content", ["{", '{"schema_version": 2}'], ids=["damaged", "newer"])
def test_a_policy_keeps_its_tuning_when_the_history_cannot_be_read(tmp_path, content):
    mine = write_synthetic(tmp_path / "mine.onnx", seed=1)
    load(Rig(tmp_path), "walk", mine, action_scale=0.2)
    (tmp_path / "state/slot-history.json").write_text(content)
    for _ in range(2):
        walk = Rig(tmp_path, None).controller.motions.walk
        assert (walk.network.digest, walk.scale) == (digest(mine), 0.2)


def test_a_loaded_policy_whose_tuning_is_lost_for_good_does_not_run(tmp_path):
    mine = write_synthetic(tmp_path / "mine.onnx", seed=1)
    copy = tmp_path / "state/store" / digest(mine) / mine.name
    copy.parent.mkdir(parents=True)
    load(Rig(tmp_path), "walk", shutil.copy(mine, copy), action_scale=0.2)
    for file in tmp_path.glob("state/slot-history*"):
        file.write_text("{")
    for _ in range(2):
        rig = Rig(tmp_path, None)
        assert driving(rig) == digest(default_walk(tmp_path))
        assert rig.slots()["walk"]["error_code"] == "policy.tuning_lost"
    load(rig, "walk", copy, action_scale=0.2)
    assert driving(Rig(tmp_path, None)) == digest(mine)


def fall_over(rig):
    rig.body.sample.gravity[:] = 1, 0, 0
    rig.labels(30)


def wait_until_parked(rig):
    for _ in range(50):
        rig.labels(50)
        if rig.controller.trouble:
            break
    assert rig.controller.trouble.code == "parked"
    let_upkeep_run(rig)
    rig.labels(100)


@pytest.mark.parametrize("cure", ["another file", "another scale", "none"])
def test_probation_blames_the_policy_that_had_the_robot_upright(tmp_path, cure):
    rig, bad = Rig(tmp_path), write_synthetic(tmp_path / "bad.onnx", seed=1)
    load(rig, "walk", bad)
    rig.enable()
    rig.labels(20)
    fall_over(rig)
    expected = default_walk(tmp_path)
    if cure != "none":
        expected = write_synthetic(tmp_path / "good.onnx", seed=2) if "file" in cure else bad
        load(rig, "walk", expected, action_scale=0.3)
    wait_until_parked(rig)
    assert driving(rig) == digest(expected)
    if cure != "none":
        assert rig.controller.motions.walk.scale == 0.3
        change(rig, "duckboard.undo", slot="walk")
        assert driving(rig) == digest(default_walk(tmp_path)), "it returned to the one that failed"


@pytest.mark.parametrize("restarts_while_full", [False, True])
def test_with_a_full_disk_a_runaway_is_withdrawn_at_once_and_saved_later(
    tmp_path, disk, restarts_while_full
):
    rig, good = Rig(tmp_path), write_synthetic(tmp_path / "good.onnx", seed=1)
    load(rig, "walk", good, gain=120)
    load(rig, "walk", wild(tmp_path / "wild.onnx"))
    rig.enable()
    disk.full = True
    rig.tick(20)
    let_upkeep_run(rig)
    if restarts_while_full:
        rig = Rig(tmp_path, None)
    assert (driving(rig), rig.controller.motions.walk.gain) == (digest(good), 120)
    assert "still in the config" in rig.call("robot.policies")["change_error"]
    disk.full = False
    rig.labels(150)
    let_upkeep_run(rig)
    assert str(good) in rig.config.read_text()
    assert "change_error" not in rig.call("robot.policies")
    rig = Rig(tmp_path, None)
    assert (driving(rig), rig.health()["healthy"]) == (digest(good), True)
    assert {Path(row["path"]).stem: row["state"] for row in history(rig, "walk")}[
        "wild"
    ] == "withdrawn"


@pytest.mark.slow
def test_set_skill_is_tried_and_its_answer_does_not_wait(tmp_path, monkeypatch):
    rig, go_on, real = on_twin(tmp_path), threading.Event(), short.short_trial
    bow = sound(tmp_path / "bow.onnx")
    monkeypatch.setattr(short, "short_trial", lambda *given: go_on.wait(60) and real(*given))
    assert answer(rig, "robot.setSkill", name="bow", path=str(bow), duration=1)["accepted"]
    before_its_end = driving(rig, "skill bow")
    threading.Timer(0.1, go_on.set).start()
    assert [skill["name"] for skill in rig.call("robot.skills")["skills"]] == ["bow"]
    rig.tick()
    assert (before_its_end, rig.call("duckboard.status")["skills"][0]["trial"]) == (None, "passed")
    rig.call("robot.setSkill", name="bow", path=str(wild(tmp_path / "wild.onnx")))
    assert driving(rig, "skill bow") == digest(bow)
    assert "failed its trial" in rig.call("robot.policies")["change_error"]


def test_a_sets_new_file_is_on_probation_and_its_predecessor_comes_back(tmp_path):
    default = write_set(tmp_path / "set") / "velstand.onnx"
    rig, before = Rig(tmp_path), digest(default)
    wild(default)
    assert rig.call("robot.reloadPolicies") == {"accepted": True}
    rig.enable()
    rig.tick(20)
    let_upkeep_run(rig)
    for robot in rig, Rig(tmp_path, None):
        assert (driving(robot), robot.health()["degraded"]) == (before, True)
        assert robot.slots()["walk"]["error_code"] == "probation.withdrawn"
    assert "was withdrawn" in robot.call("robot.reloadPolicies")["reason"]
    write_synthetic(default, seed=5)
    assert robot.call("robot.reloadPolicies") == {"accepted": True}
    assert (driving(robot), robot.health()["healthy"]) == (digest(default), True)


@pytest.mark.slow
def test_what_ran_only_on_the_fake_body_is_tried_before_it_drives_a_robot(tmp_path):
    write_practice(default_walk(tmp_path))
    load(Rig(tmp_path, WALK_ONLY), "walk", falling(tmp_path / "bad.onnx"))
    assert driving(on_twin(tmp_path, None)) == digest(default_walk(tmp_path))

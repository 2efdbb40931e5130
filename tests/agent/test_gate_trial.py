import shutil
import threading

import psutil
import pytest

from duckboard.bodies.twin.body import TwinBody
from duckboard.model.errors import MissingPolicy
from duckboard.trial import short
from tests.support.agent import running_agent
from tests.support.bus import bus_section
from tests.support.changes import answer, change, history, load, upkeep
from tests.support.policy_sets import only_walk, write_set
from tests.support.rig import Rig
from tests.support.wrong_exports import nine_wrong_exports
from tools.emulated_bus.bus import EmulatedBus


@pytest.fixture(scope="module")
def wrong(shared, tmp_path_factory):
    return nine_wrong_exports(shared, tmp_path_factory.mktemp("wrong")).__getitem__


@pytest.fixture
def trials(monkeypatch):
    """The name of each file that is tried."""
    tried, real = [], short.short_trial

    def noted(gate, lineup, *rest):
        tried.append(lineup.policy.path.stem)
        return real(gate, lineup, *rest)

    monkeypatch.setattr(short, "short_trial", noted)
    return tried


def on_twin(folder, walk, more=""):
    return Rig(folder, only_walk(walk) + more, body=TwinBody())


@pytest.mark.slow
def test_a_policy_that_falls_is_refused_with_its_cause_once(tmp_path, shared, wrong, trials):
    rig = on_twin(tmp_path, shared / "trained/walk.onnx")
    config, knees = rig.config.read_text(), wrong("knees_reversed")
    assert trials == []
    fault = load(rig, "walk", knees)["fault"]
    assert (fault["code"], rig.config.read_text()) == ("policy.failed_trial", config)
    assert "knee" in fault["message"].partition("Likely cause")[2]
    assert [(row["state"], row["trial"]) for row in history(rig, "walk")] == [
        ("refused", "failed"),
        ("running", "passed"),
    ]
    rig = Rig(tmp_path, None, body=TwinBody())
    assert rig.call("robot.loadPolicy", slot="walk", path=str(knees)) == {"accepted": True}
    rig.tick()
    assert fault["message"] in rig.slots()["walk"]["error"]
    assert trials == ["knees_reversed", "walk"]


def test_the_hand_lets_go_of_a_policy_that_asks_for_the_home_pose(tmp_path, wrong):
    rig = on_twin(tmp_path, wrong("all_zero"))
    rig.tick(50)
    assert rig.body.twin.held
    rig.enable()
    rig.tick(150)
    assert rig.body.twin.falls == 1


def test_the_running_file_loaded_again_keeps_its_one_entry(tmp_path, shared):
    good = shared / "trained/walk.onnx"
    rig = on_twin(tmp_path, good)
    rig.agent.manager.show_errors({"walk": MissingPolicy("gone", expected="", found="", fix="")})
    assert load(rig, "walk", good)["slots"][0]["error"] is None
    assert [row["state"] for row in history(rig, "walk")] == ["running"]


@pytest.mark.parametrize(("slot", "why"), [("walk", "so does the policy")])
def test_a_fall_is_inconclusive_without_a_policy_that_stays_up(tmp_path, shared, wrong, slot, why):
    rig = on_twin(tmp_path, shared / "policies/duck/walk.onnx")
    (loaded,) = load(rig, slot, wrong("knees_reversed"))["slots"]
    assert (loaded["trial"], loaded["error"]) == ("inconclusive", None)
    assert why in loaded["warnings"][-1]


@pytest.mark.slow
def test_ignoring_commands_is_only_a_warning(tmp_path, shared, wrong):
    rig = on_twin(tmp_path, shared / "trained/walk.onnx")
    (walk,) = load(rig, "walk", wrong("ignores_commands"))["slots"]
    assert (walk["trial"], walk["warning_codes"][-1]) == ("passed", "trial.doubtful")
    assert "ignores_commands" in rig.config.read_text()


def test_the_flag_and_the_key_each_turn_the_trial_off(tmp_path, shared, wrong, trials):
    good, knees = shared / "trained/walk.onnx", wrong("knees_reversed")
    assert "fault" not in load(on_twin(tmp_path, good), "walk", knees, trial=False)
    assert "fault" not in load(on_twin(tmp_path, good, "[duckboard]\ntrial = false"), "walk", knees)
    assert trials == []


@pytest.mark.slow
def test_a_set_is_compared_with_the_files_that_it_overwrote(tmp_path, shared, wrong):
    default = write_set(tmp_path / "set") / "velstand.onnx"
    shutil.copyfile(shared / "trained/walk.onnx", default)
    rig = Rig(tmp_path, body=TwinBody())
    upkeep(rig)
    before = rig.slots()["walk"]["digest"]
    shutil.copyfile(wrong("all_zero"), default)
    assert change(rig, "duckboard.reload")["fault"]["code"] == "policy.failed_trial"
    assert "nothing was changed" in rig.call("robot.policies")["change_error"]
    assert rig.slots()["walk"]["digest"] == before


@pytest.mark.slow
def test_in_mid_trial_nothing_is_saved_and_no_answer_waits(tmp_path, shared, monkeypatch):
    rig = on_twin(tmp_path, shared / "trained/walk.onnx")
    config, real = rig.config.read_text(), short.short_trial
    begun, go_on = threading.Event(), threading.Event()

    def held(*arguments):
        begun.set()
        go_on.wait(60)
        return real(*arguments)

    monkeypatch.setattr(short, "short_trial", held)
    earlier = str(shared / "trained/walk_earlier.onnx")
    first = answer(rig, "duckboard.load", slot="walk", path=earlier)
    begun.wait(60)
    second = answer(rig, "robot.loadPolicy", slot="stand", path="/gone.onnx")
    progress = rig.call("duckboard.change", change=first["change"])["progress"]
    saved = rig.config.read_text()
    go_on.set()
    assert (second["accepted"], progress, saved) == (True, "trying walk on the twin", config)
    upkeep(rig)
    rig.tick()
    assert rig.slots()["walk"]["path"] == earlier
    assert "no such file" in rig.slots()["stand"]["error"]


@pytest.mark.slow
def test_an_agent_on_the_bus_tries_a_policy_without_loading_mujoco(tmp_path, shared):
    with (
        EmulatedBus(tmp_path / "bus") as bus,
        running_agent(tmp_path, bus_section(bus), body="bus") as agent,
    ):
        agent.ask("robot.loadPolicy", slot="walk", path=str(shared / "trained/walk.onnx"))
        agent.settle()
        assert agent.call("duckboard.history")["history"][0]["trial"] == "passed"
        mapped = " ".join(each.path for each in psutil.Process(agent.process.pid).memory_maps())
    assert ("onnxruntime_pybind11" in mapped, "libmujoco" in mapped) == (True, False)

"""Which twin refuses a policy. Here a table says where each falls, in place of the physics."""

import pytest

from duckboard.bodies.twin.body import TwinBody
from duckboard.errors import Notice
from duckboard.policy.synthetic import write_synthetic
from duckboard.trial import short
from duckboard.trial.results import FELL, Judgement, Scorecard
from tests.support.changes import change, history, load
from tests.support.fits import SOUND_FIT, WEAK_KNEE, a_fit, store
from tests.support.policy_sets import only_walk
from tests.support.rig import Rig

FALLS_ON = {"sturdy": (), "frail": ("worn",), "frail_too": ("worn",), "broken": ("worn", "sound")}


@pytest.fixture
def policy(tmp_path, monkeypatch):
    def trial(gate, lineup, report):
        twin = "worn" if lineup.figures == WEAK_KNEE.figures else "sound"
        file = lineup.policy
        if twin in FALLS_ON[file.path.stem]:
            reasons = (Notice(FELL, "it fell"),)
            return Scorecard(file.path, file.digest, "walk", Judgement.FAILED, reasons)
        return Scorecard(file.path, file.digest, "walk", Judgement.PASSED)

    monkeypatch.setattr(short, "short_trial", trial)
    monkeypatch.setattr(short, "likely_causes", lambda *_: ())
    names = enumerate(FALLS_ON, 1)
    return {name: write_synthetic(tmp_path / f"{name}.onnx", seed=n) for n, name in names}


def worn_robot(folder, walk, fit=WEAK_KNEE):
    rig = Rig(folder, only_walk(walk), body=TwinBody())
    store(folder / "state", fit, "twin")
    return rig


def test_a_policy_that_falls_only_on_this_robot_is_refused_until_the_repair(tmp_path, policy):
    rig = worn_robot(tmp_path, policy["sturdy"])
    fault = load(rig, "walk", policy["frail"])["fault"]
    assert fault["code"] == "policy.failed_trial"
    assert "this robot's fitted figures" in fault["message"]
    rig.config.write_text(only_walk(policy["frail"]))
    assert change(rig, "duckboard.reload")["fault"]["code"] == "policy.failed_trial"
    store(tmp_path / "state", SOUND_FIT, "twin")
    change(rig, "duckboard.reload")
    assert rig.slots()["walk"]["path"] == str(policy["frail"])


def test_a_poor_fit_refuses_nothing(tmp_path, policy):
    poor = a_fit(WEAK_KNEE.figures, *WEAK_KNEE.findings, good=False)
    rig = worn_robot(tmp_path, policy["sturdy"], poor)
    load(rig, "walk", policy["frail"])
    assert history(rig, "walk")[0]["trial"] == "passed"


def test_where_all_policies_fall_only_the_usual_twin_refuses(tmp_path, policy):
    rig = worn_robot(tmp_path, policy["frail"])
    assert load(rig, "walk", policy["broken"])["fault"]["code"] == "policy.failed_trial"
    load(rig, "walk", policy["frail_too"])
    assert rig.slots()["walk"]["trial"] == "inconclusive"
    slot = Rig(tmp_path, None, body=TwinBody()).slots()["walk"]
    assert (slot["path"], slot.get("error")) == (str(policy["frail_too"]), None)


def test_what_ran_before_may_come_back(tmp_path, policy):
    rig = worn_robot(tmp_path, policy["frail"])
    load(rig, "walk", policy["sturdy"])
    load(rig, "walk", policy["frail"])
    slot = rig.slots()["walk"]
    assert (slot["path"], slot["trial"]) == (str(policy["frail"]), "inconclusive")

import pytest

from duckboard.bodies.choose import make_body
from tests.support import models
from tests.support.policy_sets import only_walk
from tests.support.rig import Rig


@pytest.mark.parametrize("name", ["trained/walk.onnx", "policies/duck/walk.onnx"])
def test_a_trained_gait_is_no_runaway_on_the_fake_body(shared, tmp_path, name):
    rig = Rig(tmp_path, only_walk(shared / name), body=make_body("fake"))
    rig.enable()
    for twist in ({"vx": 0}, {"vx": 0.3}, {"vx": -0.4, "vyaw": 1}):
        assert set(rig.labels(300, **twist)) == {"walk"}


def test_a_wild_network_still_is_one(tmp_path):
    wild = models.linear(tmp_path / "wild.onnx", models.constant("w", models.WEIGHTS * 57))
    rig = Rig(tmp_path, only_walk(wild), body=make_body("fake"))
    rig.enable()
    assert rig.labels(10)[-1] == "held"
    assert rig.controller.trouble.code == "runaway"

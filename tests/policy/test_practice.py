"""The practice gait on the twin, through the whole agent."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from duckboard.bodies.fake import FakeBody
from duckboard.policy.practice import Gait, practice_model
from tests.support.practice import twin_rig
from tools.commands.gait import command as tune


@pytest.fixture
def rig(tmp_path):
    rig = twin_rig(tmp_path)
    rig.enable()
    return rig


def test_it_stands_walks_both_ways_turns_both_ways_and_stops(rig):
    twin = rig.body.twin

    def advance(ticks, **twist):
        start = twin.trunk[0]
        rig.tick(ticks, **twist)
        return twin.trunk[0] - start

    assert abs(advance(100)) < 0.02
    assert advance(200, vx=0.3) > 0.35
    assert advance(200, vx=-0.3) < -0.3
    for side in (1, -1):
        assert side * np.mean([state["imu"]["gyro"][2] for state in rig.tick(100, vyaw=side)]) > 0.3
    advance(100, vx=0)
    assert abs(advance(50)) < 0.005
    assert twin.falls == 0


def test_it_never_drives_real_servos(tmp_path):
    body = FakeBody()
    body.real = True
    assert "synthetic" in twin_rig(tmp_path, body=body).slots()["walk"]["error"]


def test_the_tuner_writes_numbers_that_make_a_policy(tmp_path, gate):
    output = tmp_path / "numbers.json"
    done = CliRunner().invoke(tune, ["--generations=1", f"--output={output}"])
    assert done.exit_code == 0, done.output
    gait = Gait(**json.loads(output.read_text()))
    assert gait.terms.keys() == Gait.stored().terms.keys()
    (tmp_path / "new.onnx").write_bytes(practice_model(gait))
    assert gate.validate(tmp_path / "new.onnx", run=True).synthetic

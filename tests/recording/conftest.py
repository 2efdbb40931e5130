import pytest

from duckboard.policy.synthetic import write_synthetic
from tests.support.policy_sets import only_walk
from tests.support.recordings import record, sway
from tests.support.rig import Rig


@pytest.fixture(scope="session")
def short_walk(tmp_path_factory):
    """A recording of the ramp home, 20 steps, one that fails on a NaN, and 20 more."""
    folder = tmp_path_factory.mktemp("short_walk")
    rig = Rig(folder, only_walk(write_synthetic(folder / "walk.onnx", recurrent=True)))
    rig.enable()
    sway(rig, 19)
    rig.body.sample.gyro[1] = float("nan")
    rig.tick()
    sway(rig, 20)
    return folder / "walk.onnx", record(rig)

import pytest

from tests.support.bus import body_on, bus_with_simulator
from tests.support.policy_sets import only_walk
from tests.support.rig import Rig
from tests.support.simulator import simulator


@pytest.mark.slow
def test_the_duck_walks_through_rustypot_the_terminal_and_the_simulator(tmp_path, shared):
    with simulator(shared) as sim:
        with bus_with_simulator(tmp_path / "bus", sim) as bus, body_on(bus) as body:
            rig = Rig(tmp_path, only_walk(shared / "trained/walk.onnx"), body=body)
            rig.enable()
            assert set(rig.labels(500, vx=0.3)) == {"walk"}
            assert rig.health()["healthy"]
        duck = sim.read()
    print(f"walked {duck['trunk'][0]:.2f} m with {duck['falls']} falls")
    assert duck["falls"] == 0
    assert duck["trunk"][0] > 1.3

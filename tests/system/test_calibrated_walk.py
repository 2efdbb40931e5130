"""A calibration gives a twin with a horn and an IMU that are off its sound walk back."""

import numpy as np

from duckboard.bodies.bus.calibration import write_calibration
from duckboard.servos.calibrate import measure
from tests.support.bench import twin_on_bench
from tests.support.bus import rig_on_twin

FAULTS = "horn left_knee 0.12", "tilt 8"


def place_after_a_walk(folder, shared, *faults):
    folder.mkdir(exist_ok=True)
    config = f'[policy]\nwalk = "{shared}/trained/walk.onnx"\nstand = "none"'
    with rig_on_twin(folder, config, *faults) as (rig, bus):
        rig.enable()
        rig.tick(400, vx=0.3)
        return bus.duck.mechanics.twin.trunk[:2].copy()


def test_a_calibrated_twin_ends_its_walk_within_a_tenth_of_a_sound_one(tmp_path, shared):
    with twin_on_bench(tmp_path, *FAULTS) as (bench, _):
        write_calibration(tmp_path / "mended/state", measure(bench, ask_first=False).calibration)
    sound = place_after_a_walk(tmp_path / "sound", shared)
    mended = place_after_a_walk(tmp_path / "mended", shared, *FAULTS)
    faulty = place_after_a_walk(tmp_path / "faulty", shared, *FAULTS)
    print(f"sound {sound}, calibrated {mended}, not calibrated {faulty}")
    assert sound[0] > 1
    assert np.linalg.norm(mended - sound) < 0.1 * sound[0] < np.linalg.norm(faulty - sound)

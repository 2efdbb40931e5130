"""Whole fits of short walks. test_fit_accuracy.py has the many long ones."""

import numpy as np
import pytest

from duckboard import robot
from duckboard.bodies.bus.calibration import Calibration, write_calibration
from duckboard.bodies.twin.body import TwinBody
from duckboard.bodies.twin.figures import NOMINAL, Figures
from duckboard.bodies.twin.physics import Twin
from duckboard.fit.fitting import fit_recordings
from duckboard.fit.ghost import ghost
from duckboard.recording.file import load_recording
from tests.support import walkers
from tests.support.bus import rig_on_twin
from tests.support.policy_sets import only_walk
from tests.support.recordings import record


@pytest.fixture
def policy(shared):
    return shared / "trained/walk.onnx"


def test_on_the_bus_a_slipped_horn_is_found_and_a_calibrated_one_is_not(tmp_path, policy):
    write_calibration(tmp_path / "state", Calibration().with_offsets({"left_knee": 0.15}))
    horns = "horn left_knee 0.15", "horn right_hip_roll 0.12"
    with rig_on_twin(tmp_path, only_walk(policy), *horns) as (rig, _):
        rig.enable()
        rig.labels(400, vx=0.3)
        recording, passes = load_recording(record(rig)), []

    fit = fit_recordings([recording], lambda done, total: passes.append(done / total))

    assert [(each.id, each.joint) for each in fit.findings] == [("offset", "right_hip_roll")]
    assert abs(fit.figures.joint("right_hip_roll").offset_rad) == pytest.approx(0.12, abs=0.03)
    assert fit.error_after_mrad < fit.error_before_mrad / 2
    assert passes == sorted(passes)
    assert (passes[0], passes[-1]) == (0, 1)


def test_a_sound_robot_on_a_slope_with_late_ticks_gets_no_finding(tmp_path, policy):
    body = walkers.OddBody(NOMINAL, "sloping_floor", "late_ticks", "metal_gears", "shifted_masses")
    fit = fit_recordings([walkers.walk(tmp_path, body, policy, seconds=8)])
    assert (fit.good, fit.findings) == (True, ())
    assert fit.figures.delay_ms == NOMINAL.delay_ms


@pytest.mark.parametrize(
    ("figures", "id"), [({"delay_ms": 70}, "delay"), ({"imu_pitch_deg": -11}, "imu_tilt")]
)
def test_a_robot_that_falls_at_once_still_shows_why(tmp_path, policy, figures, id):
    fit = fit_recordings([walkers.walk(tmp_path, TwinBody(Twin(Figures(**figures))), policy)])
    assert fit.walked_s < 3
    assert [each.id for each in fit.findings] == [id]
    assert not fit.conclusive


def test_a_recording_that_no_twin_matches_blames_no_part(tmp_path, policy):
    recording = walkers.walk(tmp_path, TwinBody(), policy, seconds=3)
    recording.ticks["targets"][:] = recording.ticks["targets"][:, ::-1]
    fit = fit_recordings([recording])
    assert (fit.good, fit.findings) == (False, ())
    assert "poor_fit" in [doubt.id for doubt in fit.doubts]


def test_the_ghost_with_the_robots_own_figures_moves_as_it_did(tmp_path, policy):
    worn = NOMINAL.with_joint("left_knee", strength=0.5)
    recording = walkers.walk(tmp_path, TwinBody(Twin(worn)), policy, seconds=3)
    knee = robot.JOINT_NAMES.index("left_knee")
    own, usual = (
        np.nanmean(np.abs(ghost(recording, figures) - recording.ticks["positions"])[:, knee])
        for figures in (worn, NOMINAL)
    )
    assert own < 0.005 < 0.03 < usual

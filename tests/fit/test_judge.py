"""The rule for a finding, on evidence that is made by hand."""

import math

import numpy as np
import pytest

from duckboard.bodies.twin.figures import JOINTS
from duckboard.fit.belief import Evidence, likeliest
from duckboard.fit.judge import judge, unseen
from duckboard.fit.unknowns import DELAY, HIGHEST, LOWEST, SCALE, USUAL, direction

KNEES = "left_knee", "right_knee"
HALF = math.log(0.5)


def believed(truth, blind_to=None):
    """A walk that shows each unknown to a tenth of its step, but for one mix of them."""
    information = np.eye(len(USUAL)) * 100
    if blind_to is not None:
        mix = blind_to / SCALE / np.linalg.norm(blind_to / SCALE)
        information -= 100 * np.outer(mix, mix)
    information /= np.outer(SCALE, SCALE)
    return likeliest(Evidence(information, information @ truth))


def said(truth, blind_to=None):
    findings, doubts = judge(believed(truth, blind_to))
    return [(each.id, each.joint) for each in findings], [each.id for each in doubts]


@pytest.mark.parametrize(
    ("id", "figure", "joint", "size"),
    [
        ("weak", "strength", "left_knee", math.log(0.6)),
        ("weak", "strength", "neck_pitch", HALF),
        ("friction", "friction_nm", "right_ankle", 0.05),
        ("offset", "offset_rad", "left_hip_roll", 0.12),
        ("offset", "offset_rad", "right_hip_pitch", -0.12),
        ("backlash", "backlash_deg", "right_knee", 5),
        ("imu_tilt", "imu_pitch_deg", None, -8),
        ("delay", "delay_ms", None, 25),
    ],
)
def test_one_fault_is_the_one_finding(id, figure, joint, size):
    assert said(direction(figure, *filter(None, [joint])) * size) == ([(id, joint)], [])


@pytest.mark.parametrize(
    "truth",
    [
        direction("strength", *JOINTS) * HALF,
        direction("strength", *KNEES) * HALF,
        direction("friction_nm", *KNEES) * 0.06,
        direction("offset_rad", *KNEES) * 0.12,
        direction("backlash_deg", *JOINTS) * 4,
        direction("gear_friction", "left_knee") * 0.7,
        direction("strength", "left_knee") * math.log(0.85),
        direction("strength", "left_knee") * math.log(1.6),
        direction("trunk_extra_g") * 200 + direction("floor_friction") * -1,
        direction("delay_ms") * 10 + direction("imu_roll_deg") * 6,
        direction("delay_ms") * -20,
    ],
)
def test_what_is_shared_or_small_or_trained_for_is_no_fault(truth):
    assert said(truth) == ([], [])


def test_the_likelier_of_two_faults_comes_first():
    truth = direction("friction_nm", "left_ankle") * 0.04 + direction("strength", KNEES[1]) * -1.2
    assert said(truth)[0] == [("weak", "right_knee"), ("friction", "left_ankle")]


def test_two_joints_that_look_alike_are_a_doubt_and_no_finding():
    knee, ankle = (direction("offset_rad", joint) for joint in ("left_knee", "left_ankle"))
    findings, (doubt,) = judge(believed(knee * 0.15, blind_to=knee - ankle))
    assert (findings, doubt.id) == ([], "look_alike")
    assert "left_knee has an offset" in doubt.message
    assert "left_ankle has an offset" in doubt.message


def test_two_faults_of_one_servo_that_look_alike_still_name_it():
    weak, rough = direction("strength", KNEES[0]) * -0.6, direction("friction_nm", KNEES[0]) * 0.06
    findings, doubts = said(weak, blind_to=weak - rough)
    assert ([joint for _, joint in findings], doubts) == (["left_knee"], ["look_alike"])


def test_a_head_that_hangs_to_one_side_may_only_be_heavier_there():
    assert said(direction("offset_rad", "head_roll") * 0.3) == ([], ["look_alike"])


def test_a_joint_that_would_not_show_a_fault_is_not_cleared():
    belief = believed(USUAL * 0, blind_to=direction("backlash_deg", "left_hip_yaw"))
    doubts = unseen(belief, dict.fromkeys(JOINTS, 0.1) | {"head_yaw": 0.001})
    assert [(each.id, each.joint) for each in doubts] == [
        ("hardly_moved", "left_hip_yaw"),
        ("hardly_moved", "head_yaw"),
    ]


def test_a_step_stays_within_what_the_twin_can_be():
    truth = direction("friction_nm", "left_knee") * -0.05 + direction("delay_ms") * 23.4
    vector = believed(truth).possible_mean()
    assert vector[DELAY] == 45
    assert ((vector >= LOWEST) & (vector <= HIGHEST)).all()

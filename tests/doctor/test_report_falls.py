"""What the report's page says of a fall, from recordings whose cause is known."""

import numpy as np
import pytest

from duckboard import robot
from duckboard.doctor.report.falls import falls_in
from duckboard.recording.file import Recording


def walk(seconds, *down):
    """Every joint lags its target by up to 0.4 rad, as under a policy. `down` spans seconds."""
    time_s = np.arange(50 * seconds) / 50
    fallen = np.zeros(len(time_s), bool)
    for start, end in down:
        fallen |= (start <= time_s) & (time_s < end)
    positions = np.zeros((len(time_s), robot.JOINT_COUNT))
    ticks = {
        "time_s": time_s,
        "label": np.full(len(time_s), "walk"),
        "fallen": fallen,
        "positions": positions,
        "targets": positions + 0.4 * np.sin(9 * time_s)[:, None],
        "currents_ma": positions.copy(),
        "gravity": np.tile([0.1, -0.9, -0.4], (len(time_s), 1)),
    }
    return Recording({"hz": 50}, ticks, {})


@pytest.mark.parametrize("joint", [0, 3, 14])
def test_the_joint_that_gave_way_first_is_named_though_another_ends_further_off(joint):
    recording = walk(10, (8, 10))
    recording.ticks["positions"][350:, joint] = 1.1
    recording.ticks["positions"][385:, 5] = 2
    (fall,) = falls_in(recording)
    assert (fall.at_s, fall.doing, fall.direction) == (8, "walk", "to its right")
    assert fall.first_to_leave.joint == robot.JOINT_NAMES[joint]
    assert fall.first_to_leave.left_s == pytest.approx(1)
    assert [each.joint for each in fall.joints[:2]] == ["neck_pitch", robot.JOINT_NAMES[joint]]


def test_a_gaits_own_lag_blames_no_joint_and_a_bounce_is_no_second_fall():
    falls = falls_in(walk(25, (0, 1), (8, 9), (9.5, 11), (22, 25)))
    assert [(fall.at_s, fall.first_to_leave) for fall in falls] == [(8, None), (22, None)]
    assert falls_in(walk(5)) == falls_in(walk(0)) == []

import numpy as np

from duckboard.recording.falls import Fall, falls_in
from duckboard.recording.file import Recording


def walk(seconds, *down):
    """`down` spans seconds."""
    time_s = np.arange(50 * seconds) / 50
    fallen = np.zeros(len(time_s), bool)
    for start, end in down:
        fallen |= (start <= time_s) & (time_s < end)
    ticks = {
        "time_s": time_s,
        "label": np.full(len(time_s), "walk"),
        "fallen": fallen,
        "gravity": np.tile([0.1, -0.9, -0.4], (len(time_s), 1)),
    }
    return Recording({"hz": 50}, ticks, {})


def test_a_fall_has_its_time_its_motion_and_its_direction():
    assert falls_in(walk(10, (8, 10))) == [Fall(400, 8, "walk", "to its right")]


def test_a_bounce_is_no_second_fall_and_lying_at_the_start_is_none():
    falls = falls_in(walk(25, (0, 1), (8, 9), (9.5, 11), (22, 25)))
    assert [fall.at_s for fall in falls] == [8, 22]
    assert falls_in(walk(5)) == falls_in(walk(0)) == []


def test_a_rest_is_no_fall_where_the_agent_counted_none():
    recording = walk(25, (8, 12), (22, 25))
    recording.ticks["label"][200:350], recording.ticks["label"][350:600] = "rest", "held"
    assert [fall.at_s for fall in falls_in(recording)] == [22]

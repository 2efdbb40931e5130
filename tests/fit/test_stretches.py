"""Which ticks a fit is given, and which it is judged on."""

import numpy as np
import pytest

from duckboard.fit.fitting import fit_recordings
from duckboard.fit.replay import CHANNELS
from duckboard.fit.stretch import MOST_S, split, stretches
from duckboard.fit.weighing import usable_rows
from duckboard.recording.walks import walked_s, walks
from duckboard.robot.kinematics import from_angles
from tests.support.fits import a_walk


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("label", "kick"),
        ("fallen", True),
        ("failed", True),
        ("gain", 0),
        ("gravity", (0.8, 0, -0.6)),
        ("positions", np.nan),
        ("targets", 1e30),
        ("quat", np.inf),
    ],
)
def test_what_is_not_plain_walking_is_left_out(name, value):
    recording = a_walk(seconds=6)
    recording.ticks[name][100:150] = value
    assert walks(recording) == [range(100), range(150, 300)]


def test_a_gap_parts_two_walks_and_a_late_tick_does_not():
    recording = a_walk(seconds=6)
    recording.ticks["time_s"][100:] += 0.03
    recording.ticks["time_s"][200:] += 1
    assert walks(recording) == [range(199), range(200, 300)]


def compared(pieces):
    return {p.first_row + row for p in pieces for row in range(p.settling, len(p))}


@pytest.mark.parametrize("seconds", [2, 9, 30, 120])
def test_no_tick_is_both_fitted_and_held_out_and_the_latest_are_used(seconds):
    fitted, held_out = map(compared, split(list(stretches(a_walk(seconds=seconds)))))
    assert not fitted & held_out
    assert 0.2 * len(fitted) < len(held_out) < 1.2 * len(fitted)
    assert 0.75 * min(seconds, MOST_S) < len(fitted | held_out) / 50 <= MOST_S
    assert max(held_out) == seconds * 50 - 2


def a_moment():
    recording = a_walk(seconds=1)
    recording.ticks["label"][20:] = "held"
    return recording


def frozen():
    recording = a_walk()
    recording.ticks["positions"][:] = 0
    return recording


@pytest.mark.parametrize("recording", [a_walk(stepping=False), a_moment(), frozen()])
def test_standing_a_moment_or_frozen_readings_are_too_little(recording):
    fit = fit_recordings([recording])
    assert (fit.good, fit.fitted, fit.findings) == (False, False, ())
    assert [doubt.id for doubt in fit.doubts] == ["too_short"]


def test_standing_is_not_counted_as_walking():
    recording = a_walk(seconds=10)
    recording.ticks["velocities"][:200] = 0
    assert walked_s(recording) == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize("quat_lag", [0, 1])
def test_the_tilt_is_of_the_same_moment_as_the_angles_on_the_bus_and_on_a_simulator(quat_lag):
    recording = a_walk(seconds=2)
    pitches = 0.1 * np.sin(np.arange(100) / 3)
    recording.ticks["gravity"][:, 0] = np.sin(np.roll(pitches, 1))
    recording.ticks["quat"][:] = [from_angles(pitch=each) for each in np.roll(pitches, quat_lag)]
    (stretch,) = stretches(recording)
    assert stretch.gravity[:, 0] == pytest.approx(np.sin(pitches[:-1]), abs=1e-6)


def test_a_push_and_a_lost_read_are_not_compared():
    recording = a_walk(seconds=6)
    recording.ticks["positions"][250] = recording.ticks["positions"][249]
    (stretch,) = stretches(recording)
    errors = np.full((len(stretch) - stretch.settling, CHANNELS), 0.005)
    errors[100:125] = 0.05
    left_out = set(np.flatnonzero(~usable_rows(errors, [stretch])))
    lost = 250 - stretch.settling
    assert {*range(100, 125), lost} <= left_out <= {*range(85, 140), lost}

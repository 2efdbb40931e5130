import pytest

from duckboard.fit.blame import last_fall, verdict
from duckboard.fit.changes import compare
from duckboard.fit.ranges import outside_training
from duckboard.fit.result import Estimate
from duckboard.fit.sources import Named
from tests.support.fits import SOUND_FIT, TOO_SHORT, WEAK_KNEE, a_walk


@pytest.mark.parametrize(
    ("estimates", "covering"),
    [
        ([("delay_ms", None, 50, 2)], {"delay_ms": (15, 54)}),
        ([("delay_ms", None, 40, 5)], {}),
        ([("strength", "left_knee", 0.96, 0.001)], {}),
        ([("strength", "left_knee", 0.1, 0.1)], {"strength": (0, 1)}),
        (
            [("offset_rad", "left_knee", -0.2, 0.01), ("offset_rad", "left_ankle", 0.1, 0.01)],
            {"offset_rad": (-0.22, 0.12)},
        ),
        (
            [("imu_roll_deg", None, -5.4, 0.1), ("imu_pitch_deg", None, 5.4, 0.1)],
            {"imu_tilt_deg": (0, 7.84)},
        ),
    ],
)
def test_ranges_cover_what_is_surely_outside(estimates, covering):
    ranges = outside_training([Estimate(*each) for each in estimates])
    assert {r.figure: tuple(round(end, 2) for end in r.covering) for r in ranges} == covering


def test_only_a_clear_change_between_two_good_fits_is_one():
    (change,) = compare(SOUND_FIT, "then", WEAK_KNEE).changes
    assert (change.joint, change.early, change.latest) == ("right_knee", 1.0, 0.4)
    unchanged = compare(WEAK_KNEE, "then", WEAK_KNEE)
    assert (unchanged.changes, unchanged.early_findings) == ((), WEAK_KNEE.findings)
    assert compare(TOO_SHORT, "then", WEAK_KNEE).changes is None


@pytest.mark.parametrize(
    ("usual", "fitted", "blamed"),
    [
        (0, 12, "robot"),
        (1, 5, "robot"),
        (12, 12, "policy"),
        (9, None, "policy"),
        (0, 0, "neither"),
        (0, 1, "cannot_tell"),
        (4, 7, "cannot_tell"),
        (0, None, "cannot_tell"),
    ],
)
def test_blame_needs_a_clear_difference(usual, fitted, blamed):
    assert verdict("fall.npz", usual, fitted).blame == blamed


def test_a_fall_is_replayed_from_where_the_walk_took_over():
    walk = a_walk(seconds=10)
    walk.ticks["digest"][:], walk.ticks["fallen"][:50] = "d", True
    assert last_fall([Named("begins on the floor", walk)]) is None
    walk.ticks["label"][100:150], walk.ticks["fallen"][400:] = "kick", True
    assert last_fall([Named("falls", walk)]).rows == range(150, 400)


@pytest.mark.parametrize("stopped_by", [None, "it ran away"])
def test_a_fall_after_a_stop_is_the_policys_only_if_a_guard_stopped_it(stopped_by):
    walk = a_walk(seconds=10, stopped_by=stopped_by)
    walk.ticks["digest"][:370], walk.ticks["label"][370:] = "d", "held"
    walk.ticks["fallen"][400:] = True
    assert bool(last_fall([Named("stopped", walk)])) == bool(stopped_by)

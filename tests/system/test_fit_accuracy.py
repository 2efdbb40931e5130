"""How often a fit is right, on simulated robots. `make test-fit` prints each one."""

import pytest

from tests.support.fit_trials import on_judge, on_odd_twin, side_by_side
from tests.support.walkers import FAULTS, ODDITIES

pytestmark = [pytest.mark.release, pytest.mark.accuracy, pytest.mark.timeout(3600)]
SMALLER = {
    "weak": 0.7,
    "friction": 0.035,
    "offset": 0.08,
    "backlash": 4,
    "imu_tilt": 7.5,
    "delay": 40,
}


def told(title, tried, record_property):
    for each in tried:
        record_property(title, str(each))
    return "\n".join(map(str, tried))


def test_the_first_finding_is_the_true_one(shared, record_property):
    cases = [(shared, seed, fault) for seed, fault in enumerate(sorted([*FAULTS] * 5), 1000)]
    tried = side_by_side(on_judge, cases)
    table = told("single faults", tried, record_property)
    assert sum(each.right for each in tried) >= 27, table
    for each in (each for each in tried if each.fit.good):
        assert abs(each.fit.figures.delay_ms - each.true_delay_ms) <= 5, table
        if each.fault == "weak":
            assert abs(each.found_size - each.true_size) <= 0.1, table
    sized = [each for each in tried if each.right and each.joint]
    within = sum(abs(each.found_size - each.true_size) <= 2 * each.uncertainty for each in sized)
    record_property("uncertainty", f"{within} of {len(sized)} faults lie within twice theirs")
    assert within >= 0.7 * len(sized), table


def test_no_sound_robot_gets_a_finding(shared, record_property):
    tried = side_by_side(on_judge, [(shared, seed) for seed in range(2000, 2020)])
    odd = [(shared, 3000 + 20 * count, each) for count, each in enumerate(ODDITIES)]
    tried += side_by_side(on_odd_twin, odd)
    table = told("sound robots", tried, record_property)
    assert all(each.right for each in tried), table
    assert sum(each.fit.good for each in tried) >= 27, table


def test_smaller_faults_are_mostly_found_and_never_taken_for_others(shared, record_property):
    faults = enumerate(sorted([*SMALLER] * 3), 4000)
    tried = side_by_side(on_judge, [(shared, seed, kind, SMALLER[kind]) for seed, kind in faults])
    table = told("smaller faults", tried, record_property)
    assert all(each.right or not each.fit.findings for each in tried), table
    assert sum(each.right for each in tried) >= 12, table

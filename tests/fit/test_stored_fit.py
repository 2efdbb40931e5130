import pytest
from msgspec.structs import replace

from duckboard import paths
from duckboard.bodies.bus.calibration import Calibration, Tilt, write_calibration
from duckboard.bodies.twin.figures import NOMINAL, SOUND
from duckboard.fit.repairs import present_origin
from duckboard.fit.result import Doubt
from duckboard.fit.store import NotThisRobot, fit_file, fitted_figures, standing_fit, store_fit
from duckboard.recording.vetbook import book_path, replace_servo, update_book
from duckboard.servos.record import Measures, Selftest, selftest_file
from tests.support.doctor import Card, examine, patient_doctor
from tests.support.fits import SOUND_FIT, WEAK_KNEE, a_fit, found, store

RIGHT_KNEE = 13
WORN = a_fit(
    replace(NOMINAL, imu_roll_deg=9.0, delay_ms=50.0)
    .with_joint("right_knee", strength=0.4)
    .with_joint("left_ankle", offset_rad=0.2),
    *(found("weak", "right_knee"), found("offset", "left_ankle")),
    *(found("imu_tilt"), found("delay")),
)


def standing(state_dir):
    return [each.id for each in standing_fit(state_dir, "bus").findings]


def adopt(state_dir, servo_id=RIGHT_KNEE):
    update_book(book_path(state_dir), lambda book: replace_servo(book, servo_id))


def test_a_new_servo_clears_its_own_finding_and_figures(tmp_path):
    adopt(tmp_path)
    store(tmp_path, WORN)
    assert fitted_figures(tmp_path, "bus") == WORN.figures
    adopt(tmp_path)
    assert standing(tmp_path) == ["offset", "imu_tilt", "delay"]
    figures = fitted_figures(tmp_path, "bus")
    assert (figures.joint("right_knee"), figures.joint("left_ankle").offset_rad) == (SOUND, 0.2)


@pytest.mark.parametrize(
    ("offsets", "tilt", "left"),
    [
        ({"left_knee": 0.1}, 0.0, ["weak", "offset", "imu_tilt", "delay"]),
        ({"left_ankle": 0.2}, 0.0, ["weak", "imu_tilt", "delay"]),
        ({"left_ankle": 0.2, "left_knee": 0.01}, 9.0, ["weak", "delay"]),
        ({}, 0.0, ["weak", "delay"]),
    ],
)
def test_a_calibration_clears_what_it_measured(tmp_path, offsets, tilt, left):
    store(tmp_path, WORN)
    measured = Calibration(imu_tilt_deg=Tilt(tilt, 0.0), measured_at="1970-01-01")
    write_calibration(tmp_path, measured.with_offsets(offsets))
    assert standing(tmp_path) == left
    figures = fitted_figures(tmp_path, "bus")
    assert bool(figures.imu_roll_deg) == ("imu_tilt" in left)
    assert bool(figures.joint("left_ankle").offset_rad) == ("offset" in left)


def test_only_a_later_self_test_that_measured_the_same_thing_clears_it(tmp_path):
    def test(at, **measures):
        joints = {"right_knee": Measures(travel_rad=0.5, peak_ma=300, **measures)}
        selftest_file(tmp_path).write(Selftest(ok=True, finished_at=at, joints=joints))

    test("first", strength=1.0)
    store(tmp_path, WEAK_KNEE)
    assert standing(tmp_path) == ["weak"]
    test("second", friction_ma=10.0)
    assert standing(tmp_path) == ["weak"]
    test("third", strength=1.0)
    assert (standing(tmp_path), fitted_figures(tmp_path, "bus").joint("right_knee")) == ([], SOUND)


def test_a_walk_from_before_a_repair_does_not_bring_the_finding_back(tmp_path):
    walked = present_origin(tmp_path, "bus")
    adopt(tmp_path)
    store_fit(WEAK_KNEE, walked, tmp_path, present_origin(tmp_path, "bus"))
    assert standing(tmp_path) == []


def test_a_newer_fit_clears_a_finding_only_where_it_can_tell(tmp_path):
    store(tmp_path, WEAK_KNEE)
    store(tmp_path, a_fit(doubts=(Doubt("hardly_moved", "right_knee", "", ""),)))
    assert (standing(tmp_path), fitted_figures(tmp_path, "bus")) == (["weak"], WEAK_KNEE.figures)
    store(tmp_path, a_fit(NOMINAL, found("delay"), good=False))
    assert (standing(tmp_path), fitted_figures(tmp_path, "bus")) == (["delay", "weak"], None)
    store(tmp_path, SOUND_FIT)
    assert standing(tmp_path) == []


def test_a_simulation_or_another_board_never_speaks_for_the_real_servos(tmp_path):
    store(tmp_path, WEAK_KNEE, "sim")
    assert (standing_fit(tmp_path, "bus"), fitted_figures(tmp_path, "bus")) == (None, None)
    assert fitted_figures(tmp_path, "twin") == WEAK_KNEE.figures
    store(tmp_path, WORN)
    here = replace(present_origin(tmp_path, "bus"), board="here")
    with pytest.raises(NotThisRobot):
        store(tmp_path, SOUND_FIT, "twin")
    with pytest.raises(NotThisRobot):
        store_fit(SOUND_FIT, replace(here, board="there"), tmp_path, here)
    assert fitted_figures(tmp_path, "bus") == WORN.figures


def test_doctor_warns_until_the_repair_and_names_a_damaged_file(tmp_path):
    card = Card(tmp_path)
    state_dir = card.at(paths.STATE_DIR)

    def of_the_fit():
        return [each for each in examine(card)["findings"] if each["check"] == "fit"]

    store(state_dir, WEAK_KNEE)
    with patient_doctor():
        (finding,) = of_the_fit()
        assert (finding["severity"], finding["message"]) == ("warning", "right_knee has weak")
        update_book(card.at(book_path(paths.STATE_DIR)), lambda book: replace_servo(book, 13))
        assert of_the_fit() == []
        fit_file(state_dir).path.write_text("{")
        assert [each["id"] for each in of_the_fit()] == ["fit.unreadable"]
    assert fitted_figures(state_dir, "bus") is None
    store(state_dir, WEAK_KNEE)
    assert len(fit_file(state_dir).kept_aside()) == 1


@pytest.mark.parametrize("joint", ["mouth", "no_such_joint"])
def test_a_finding_of_a_joint_that_the_twin_lacks_spoils_no_later_fit(tmp_path, joint):
    store(tmp_path, WEAK_KNEE)
    file = fit_file(tmp_path)
    stored = file.read()
    file.write(replace(stored, findings=(replace(stored.findings[0], joint=joint),)))
    store(tmp_path, replace(SOUND_FIT, good=False))
    assert [each.joint for each in standing_fit(tmp_path, "bus").findings] == [joint]

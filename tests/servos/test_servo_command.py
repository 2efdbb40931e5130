import json

import pytest
from click.testing import CliRunner

from duckboard import robot
from duckboard.bodies.bus import port, survey
from duckboard.bodies.bus.calibration import Calibration, calibration_file, write_calibration
from duckboard.bodies.bus.holders import Holder
from duckboard.cli.main import main
from duckboard.recording.vetbook import book_file
from tests.support.bus import (
    SHORT_TIMEOUT_S,
    body_on,
    config_for,
    held_open,
    registers,
    written,
)
from tools.emulated_bus.console import inject
from tools.emulated_bus.devices import Servo
from tools.emulated_bus.packets import Error, Instruction

LEFT_KNEE = robot.JOINT_NAMES.index("left_knee")


@pytest.fixture(autouse=True)
def _long_timeouts_for_a_busy_machine(monkeypatch):
    monkeypatch.setattr(survey, "SLOW_TIMEOUT_S", SHORT_TIMEOUT_S)


def servo(bus, *args, answer=None, extra=""):
    arguments = ["servo", *args, "--config", str(config_for(bus, extra))]
    return CliRunner().invoke(main, arguments, input=answer, catch_exceptions=False)


def assert_sound(bus):
    with body_on(bus) as body:
        assert body.connect() == ()
        body.set_torque(True)
        assert body.read_vitals().hardware_errors == {}


def test_fix_shows_each_change_and_mends_only_that_servo(bus):
    for servo_id in robot.SERVO_IDS:
        bus.set_register(servo_id, "torque", 1)
    bus.set_register(23, "homing_offset", 0)
    bus.set_register(23, "shutdown", 53)
    done = servo(bus, "fix", answer="y\n")
    assert done.exit_code == 0, done.output
    shown = done.output.partition("Go ahead?")[0]
    assert "servo 23 (left_knee):\n  homing offset: 0 -> -512\n  shutdown: 53 -> 52\n" in shown
    assert "go limp" in shown
    assert "it will drop" in shown
    assert {write.device_id for write in written(bus)} == {23}
    assert registers(bus, "torque").count(1) == 14
    assert_sound(bus)
    assert "Nothing to do" in servo(bus, "fix").output


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
@pytest.mark.parametrize("verb", ["fix", "reboot"])
def test_without_a_yes_nothing_changes(bus, verb, answer):
    bus.set_register(23, "pwm_slope", 140)
    bus.overload(23)
    assert servo(bus, verb, answer=answer).exit_code == 1
    asked = {request.instruction for request in bus.responder.requests}
    assert asked == {Instruction.PING, Instruction.READ}


def test_fix_finds_a_servo_at_another_baud_rate(bus):
    bus.set_register(33, "baud_rate", 2)
    done = servo(bus, "fix", "--yes")
    assert (done.exit_code, "baud rate: 2 -> 3" in done.output) == (0, True), done.output
    assert_sound(bus)


def test_fix_mends_what_it_can_and_fails_for_a_silent_device(bus):
    bus.unplug(robot.IMU_ID)
    bus.set_register(10, "return_delay", 250)
    done = servo(bus, "fix", "--yes")
    assert (done.exit_code, "no answer from the IMU" in done.output) == (1, True), done.output
    assert set(registers(bus, "return_delay")) == {0}


def test_a_setting_that_is_not_kept_is_a_failure(bus, monkeypatch):
    monkeypatch.setattr(Servo, "write", lambda *_: Error.NONE)
    bus.set_register(10, "pwm_slope", 140)
    done = servo(bus, "fix", "--yes")
    assert (done.exit_code, "did not keep its PWM slope" in done.output) == (1, True)


@pytest.mark.parametrize("baud_rate", [1, 3], ids=["fresh", "cut short"])
def test_adopt_makes_a_new_servo_that_joint(bus, baud_rate):
    bus.fit_new_servo(23)
    bus.set_register(23, "baud_rate", baud_rate)
    done = servo(bus, "adopt", "Left-Knee", "--yes")
    assert (done.exit_code, "id: 1 -> 23" in done.output) == (0, True), done.output
    assert registers(bus, "homing_offset")[LEFT_KNEE] == -512
    assert_sound(bus)


def test_adopt_is_a_replacement_in_the_vet_book(bus, tmp_path):
    bus.fit_new_servo(23)
    servo(bus, "adopt", "left_knee", "--yes", "--state-dir", str(tmp_path))
    book = book_file(tmp_path / "vetbook.json").read()
    assert [motor["joint"] for motor in book["motors"] if motor["retired"]] == ["left_knee"]


def test_adopt_refuses_a_joint_that_answers(bus):
    bus.fit_new_servo(23)
    done = servo(bus, "adopt", "right_knee", "--yes")
    assert (done.exit_code, "(right_knee) is already on the bus" in done.output) == (1, True)
    assert written(bus) == []


def test_adopt_refuses_two_new_servos_at_once(bus, monkeypatch):
    monkeypatch.setattr(survey.xl330, "OTHER_BAUDS", ())
    bus.fit_new_servo(23)
    bus.fit_new_servo(13)
    done = servo(bus, "adopt", "23", "--yes")
    assert (done.exit_code, "one at a time" in done.output) == (1, True)
    assert written(bus) == []


def test_reboot_clears_an_overload_and_leaves_the_others_standing(bus):
    for servo_id in robot.SERVO_IDS:
        bus.set_register(servo_id, "torque", 1)
    bus.overload(23)
    done = servo(bus, "reboot", "--yes")
    assert (done.exit_code, "reboot, to clear overload" in done.output) == (0, True)
    assert registers(bus, "torque").count(1) == 14
    assert_sound(bus)


def test_reboot_takes_a_joint_with_no_error_only_by_name(bus):
    bus.set_register(34, "torque", 1)
    assert "Nothing to do" in servo(bus, "reboot", "--yes").output
    assert "servo 34 (mouth): done" in servo(bus, "reboot", "mouth", "--yes").output
    assert not any(registers(bus, "torque"))


@pytest.mark.parametrize("words", [["fix"], ["adopt", "mouth"], ["reboot"]], ids=" ".join)
def test_each_refuses_while_another_program_holds_the_port(bus, words):
    with held_open(bus.link) as holder:
        done = servo(bus, *words, "--yes")
    assert (done.exit_code, f"(pid {holder.pid})" in done.output) == (1, True)
    assert not bus.responder.requests


def test_a_program_that_gets_in_during_the_question_stops_the_change(bus, monkeypatch):
    bus.set_register(10, "pwm_slope", 140)
    holders = iter([(), (Holder(7, "robotd"),)])  # only root could really open it now
    monkeypatch.setattr(port, "port_holders", lambda _: next(holders))
    done = servo(bus, "fix", answer="y\n")
    assert (done.exit_code, "held by robotd (pid 7)" in done.output) == (1, True)
    assert written(bus) == []


def test_a_config_for_other_servos_is_refused_before_the_port_is_opened(bus):
    done = servo(bus, "fix", "--port", str(bus.link), extra='protocol = "feetech"')
    assert (done.exit_code, "bus.protocol" in done.output) == (1, True)
    assert not bus.responder.requests


def test_an_unknown_joint_or_config_is_a_usage_error(bus, tmp_path):
    done = servo(bus, "adopt", "tail")
    assert (done.exit_code, "left_knee" in done.output) == (2, True)
    typo = ["servo", "fix", "--port", str(bus.link), "--config", str(tmp_path / "typo.toml")]
    assert CliRunner().invoke(main, typo).exit_code == 2


def test_a_survey_finds_every_trouble_and_writes_nothing(bus):
    bus.fit_new_servo(13)
    bus.overload(20)
    bus.set_register(30, "firmware", 45)
    bus.set_register(31, "shutdown", 53)
    with survey.open_port(str(bus.link)) as wire:
        found = survey.search(wire)
    assert (found.missing, found.imu, found.fresh.baud) == ((13,), True, 57_600)
    assert found.servos[20].hardware_errors == ("overload",)
    assert "servo 30 (neck_pitch) has firmware 45" in str(found.firmware_fault())
    assert [wrong.servo_id for wrong in found.wrong_settings] == [31]
    assert written(bus) == []


def test_fix_names_swapped_ids_instead_of_hiding_them_and_swap_mends_them(bus):
    inject(bus, "swap 22 23")
    done = servo(bus, "fix", "--yes")
    assert (done.exit_code, "servo swap 23 22" in done.output) == (1, True), done.output
    assert written(bus) == []
    assert servo(bus, "swap", "left_knee", "22", "--yes").exit_code == 0
    assert registers(bus, "id") == list(robot.SERVO_IDS)
    assert_sound(bus)


@pytest.mark.slow
@pytest.mark.parametrize("hip", [23, 22], ids=["after one step", "after two"])
def test_a_swap_that_was_cut_short_can_be_run_again(bus, monkeypatch, hip):
    monkeypatch.setattr(survey.xl330, "OTHER_BAUDS", ())
    bus.set_register(23, "id", 250)
    bus.set_register(22, "id", hip)
    assert servo(bus, "swap", "23", "22", "--yes").exit_code == 0
    assert registers(bus, "id") == list(robot.SERVO_IDS)


def test_fix_keeps_a_trim_and_writes_modes_limits_and_the_guard(bus):
    for line in ("homing_offset -480", "operating_mode 1", "current_limit 1750", "firmware 3"):
        inject(bus, f"set 23 {line}")
    assert "keeps its trim of +32" in servo(bus, "fix", "--yes").output
    names = "homing_offset", "operating_mode", "goal_current", "guard_decel"
    assert [registers(bus, name)[LEFT_KNEE] for name in names] == [-480, 3, 1000, 32_767]
    assert_sound(bus)
    servo(bus, "fix", "--yes", "--reset-trims")
    assert registers(bus, "homing_offset")[LEFT_KNEE] == -512


def test_adopt_clears_the_offset_of_that_joint_alone(bus, monkeypatch, tmp_path):
    monkeypatch.setattr(survey.xl330, "OTHER_BAUDS", ())
    offsets = dict.fromkeys(robot.JOINT_NAMES, 0.1)
    write_calibration(tmp_path, Calibration(offsets))
    bus.fit_new_servo(23)
    assert servo(bus, "adopt", "23", "--yes", "--state-dir", str(tmp_path)).exit_code == 0
    assert calibration_file(tmp_path).read().offsets_rad == offsets | {"left_knee": 0}


def test_scan_finds_any_id_at_another_baud_rate(bus, monkeypatch):
    monkeypatch.setattr(survey.xl330, "OTHER_BAUDS", (2_000_000,))
    bus.set_register(23, "id", 77)
    bus.set_register(23, "baud_rate", 4)
    done = servo(bus, "scan", "--json")
    found = json.loads(done.output)
    assert (done.exit_code, found["missing"], len(found["devices"])) == (1, [23], 16)
    assert found["devices"][-1] == {"id": 77, "baud": 2_000_000, "model": 1200, "firmware": 52}


def test_watch_names_the_first_bad_link_of_a_chain(bus):
    inject(bus, "cable 22 100")
    done = servo(bus, "watch", "--seconds", "0.1")
    assert done.exit_code == 1
    assert (
        done.output.splitlines()[-1] == "First bad link: the cable into servo 22 (left_hip_pitch)"
    )


@pytest.mark.slow
@pytest.mark.parametrize("rate", [1, 4])
def test_fix_mends_a_bus_whose_servos_all_have_another_baud_rate(bus, monkeypatch, rate):
    monkeypatch.setattr(survey, "SLOW_TIMEOUT_S", 0.1)
    inject(bus, f"set all baud_rate {rate}")
    inject(bus, "set 14 startup_configuration 3")
    assert servo(bus, "fix", "--yes").exit_code == 0
    assert (set(registers(bus, "baud_rate")), max(registers(bus, "startup_configuration"))) == (
        {3},
        0,
    )


def test_swap_moves_the_calibration_with_the_servos_through_garbled_replies(bus, tmp_path):
    offsets = {joint: index / 100 for index, joint in enumerate(robot.JOINT_NAMES)}
    write_calibration(tmp_path, Calibration(offsets))
    for line in ("swap 21 13", "garble 21 30", "garble 13 30"):
        inject(bus, line)
    assert servo(bus, "swap", "21", "13", "--yes").exit_code == 0
    assert registers(bus, "id") == list(robot.SERVO_IDS)
    moved = {"left_hip_roll": 0.13, "right_knee": 0.01}
    assert calibration_file(tmp_path).read().offsets_rad == offsets | moved
    event = book_file(tmp_path / "vetbook.json").read()["events"][-1]
    assert event["text"] == "the ids of left_hip_roll and right_knee were exchanged"


def test_swap_does_not_begin_where_the_calibration_cannot_follow(bus, tmp_path, monkeypatch):
    write_calibration(tmp_path, Calibration())
    monkeypatch.setattr("os.access", lambda path, _: path != tmp_path)
    done = servo(bus, "swap", "21", "11", "--yes")
    assert (done.exit_code, "sudo" in done.output, written(bus)) == (1, True, [])


def test_swap_leaves_a_newer_calibration_alone_and_says_so(bus, tmp_path):
    (tmp_path / "calibration.json").write_text(newer := '{"schema_version": 2}')
    assert "will not follow" in servo(bus, "swap", "21", "11", "--yes").output
    assert (tmp_path / "calibration.json").read_text() == newer


@pytest.mark.slow
def test_the_advice_for_two_servos_on_one_id_leads_to_a_sound_bus(bus, monkeypatch, tmp_path):
    monkeypatch.setattr(survey.xl330, "OTHER_BAUDS", ())
    inject(bus, "set 23 id 22")
    advice = f"adopt left_knee --from 22 --config {tmp_path}/bus.toml --state-dir {tmp_path}`"
    for words in (["scan"], ["watch", "--seconds", "0.1"], ["fix"]):
        done = servo(bus, *words)
        assert (done.exit_code, advice in done.output) == (1, True), done.output
    bus.unplug(22)
    assert servo(bus, "adopt", "left_knee", "--from", "22", "--yes").exit_code == 0
    bus.plug(22)
    assert_sound(bus)

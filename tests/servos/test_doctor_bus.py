"""What doctor says of the servos' lesser settings, their cables, and a technician's files."""

import json

import pytest
from click.testing import CliRunner

from duckboard.bodies.bus import survey
from duckboard.bodies.bus.calibration import usable_calibration
from duckboard.cli.main import main
from duckboard.doctor import doctor
from duckboard.servos import inspection
from duckboard.servos.findings import finding
from duckboard.servos.record import Selftest, selftest_file
from tests.support.bus import SHORT_TIMEOUT_S, config_for, written
from tools.emulated_bus.bus import EmulatedBus
from tools.emulated_bus.console import inject


@pytest.fixture
def examine(tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "CHECKS", {"servos": doctor.CHECKS["servos"]})
    monkeypatch.setattr(survey, "SLOW_TIMEOUT_S", SHORT_TIMEOUT_S)
    monkeypatch.setattr(inspection, "PINGS", 40)

    def examine(*faults):
        with EmulatedBus(tmp_path / "bus") as bus:
            for fault in faults:
                inject(bus, fault)
            paths = "--config", config_for(bus), "--state-dir", tmp_path, "--socket", tmp_path / "s"
            done = CliRunner().invoke(main, ["doctor", "--bus", "--json", *map(str, paths)])
            assert written(bus) == []
        report = json.loads(done.output)
        return report, {each["id"]: each["severity"] for each in report["findings"]}

    return examine


@pytest.mark.slow
def test_guard_firmware_is_no_finding(examine):
    report, found = examine("set all firmware 4")
    assert (found, report["selftest"], report["calibration"]) == ({}, None, None)


def test_a_mode_fails_and_a_current_limit_or_a_bad_cable_warns(examine):
    _, found = examine("set 23 drive_mode 1", "set all current_limit 1750", "loss 14 12")
    assert found == {
        "servos.motion_setting": "failed",
        "servos.protection_setting": "warning",
        "servos.loses_replies": "warning",
    }


@pytest.mark.slow
def test_swapped_knees_are_the_cause_of_their_wrong_offsets(examine):
    assert examine("swap 22 23")[1] == {"servos.swapped": "failed"}


@pytest.mark.slow
def test_it_shows_the_last_selftest_and_a_calibration_that_was_kept_aside(examine, tmp_path):
    jam = finding("jammed", 23, "is jammed", "it moved 0.00 rad", "free it")
    selftest_file(tmp_path).write(Selftest(ok=False, finished_at="2026-01-01", findings=(jam,)))
    (tmp_path / "calibration.json").write_text("[")
    usable_calibration(tmp_path)
    report, found = examine()
    assert found == {"selftest.failed": "failed", "calibration.unusable": "warning"}
    assert (report["ok"], report["verdict"][:16]) == (False, "Will it walk? No")
    assert report["selftest"]["findings"][0]["joint"] == "left_knee"


def only(report):
    (found,) = report["findings"]
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "id", "words"),
    [
        ("set 12 model 1190", "servos.wrong_model", "servo 12 (right_hip_pitch) is an XL330-M077"),
        ("set 33 model 1060", "servos.wrong_model", "servo 33 (head_roll) is an unknown"),
        ("set 24 startup_configuration 1", "servos.wrong_setting", "startup configuration in"),
        ("set all startup_configuration 2", "servos.wrong_setting", "also in every other servo"),
        ("set all baud_rate 4", "servos.wrong_setting", "wrong baud rate"),
        ("horn 13 2.5", "servos.out_of_range", "servo 13 (right_knee) reads"),
        ("horn 21 -0.8", "servos.out_of_range", "servo 21 (left_hip_roll) reads"),
        ("freeze", "imu.frozen", "frozen"),
    ],
)
def test_it_fails_by_name(examine, fault, id, words):
    report, found = examine(fault)
    assert (found, words in only(report)["message"]) == ({id: "failed"}, True)


def test_two_servos_on_one_id_are_a_possible_cause_with_a_way_to_tell(examine):
    found = only(examine("set 13 id 12")[0])
    assert "two servos may share its id" in found["message"]
    assert "unplug the servo in right_knee" in found["fix"]


@pytest.mark.slow
def test_a_printed_command_keeps_the_config_and_the_state_folder(examine, tmp_path):
    found = only(examine("new 23")[0])
    wanted = f"servo adopt left_knee --config {tmp_path}/bus.toml --state-dir {tmp_path}"
    assert (found["command"].endswith(wanted), f"{wanted}`" in found["fix"]) == (True, True)


@pytest.mark.slow
def test_a_voltage_error_stands_under_the_setting_that_causes_it(examine):
    found = only(examine("set 10 shutdown 53", "battery 8.2")[0])
    assert [each["id"] for each in found["consequences"]] == ["servos.hardware_error"]

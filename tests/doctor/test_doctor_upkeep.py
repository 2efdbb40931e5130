"""What doctor says of the servos' lesser settings, their cables, and a technician's files."""

import json

import pytest
from click.testing import CliRunner

from duckboard.bodies.bus import survey
from duckboard.bodies.bus.calibration import usable_calibration
from duckboard.cli.main import main
from duckboard.doctor import doctor
from duckboard.servos.results import Selftest, finding, save_selftest
from tests.support.bus import SHORT_TIMEOUT_S, config_for, written
from tools.emulated_bus.bus import EmulatedBus
from tools.emulated_bus.console import inject


@pytest.fixture
def examine(tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "CHECKS", {"servos": doctor.CHECKS["servos"]})
    monkeypatch.setattr(survey, "SLOW_TIMEOUT_S", SHORT_TIMEOUT_S)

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


def test_swapped_knees_are_the_cause_of_their_wrong_offsets(examine):
    assert examine("swap 22 23")[1] == {"servos.swapped": "failed"}


def test_it_shows_the_last_selftest_and_a_calibration_that_was_kept_aside(examine, tmp_path):
    jam = finding("jammed", 23, "is jammed", "it moved 0.00 rad", "free it")
    test = {"ok": False, "finished_at": "2026-01-01", "findings": [jam.to_json()]}
    save_selftest(tmp_path, Selftest.read(test))
    (tmp_path / "calibration.json").write_text("[")
    usable_calibration(tmp_path)
    report, found = examine()
    assert found == {"selftest.failed": "warning", "calibration.unusable": "warning"}
    assert report["selftest"]["findings"][0]["joint"] == "left_knee"

"""What the bench leaves on record, and what the next test, the agent and `calibrate` make of it."""

import json

import pytest
from click.testing import CliRunner

from duckboard import robot
from duckboard.bodies.bus import survey
from duckboard.bodies.bus.calibration import Calibration, Tilt, calibration_file, write_calibration
from duckboard.cli.main import main
from duckboard.cli.servos import technician
from duckboard.recording.vetbook import book_file
from duckboard.servos import inspection, selftest
from duckboard.servos.record import selftest_file
from tests.support.bench import twin_on_bench
from tests.support.bus import SHORT_TIMEOUT_S, config_for, rig_on_twin, written
from tools.emulated_bus.console import inject
from tools.emulated_bus.packets import Instruction


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A self-test that moves only the servos in `moved`, to keep it short."""
    monkeypatch.setattr(inspection, "PINGS", 2)
    safe_to_power = selftest.safe_to_power

    def run(*faults, guided=False, moved=()):
        monkeypatch.setattr(
            selftest, "safe_to_power", lambda *why: [i for i in safe_to_power(*why) if i in moved]
        )
        with twin_on_bench(tmp_path, *faults) as (bench, _):
            return selftest.run_selftest(bench, tmp_path / "state", guided)

    return run


def named(result):
    return {(each.id, each.joint) for each in result.findings}


def enable(folder, *faults):
    with rig_on_twin(folder, "", *faults) as (rig, _):
        rig.tick(60)
        answer = rig.call("robot.enable", on=True)
        assert rig.call("robot.init")["accepted"] == answer["accepted"]
        return answer


@pytest.mark.slow
def test_swapped_ids_stand_and_refuse_enable_until_a_hand_has_checked_them(run, tmp_path):
    swapped = {("swapped", "left_hip_roll"), ("swapped", "head_roll")}
    assert named(run("swap 21 33", guided=True)) == swapped
    later = run(moved=[21])
    assert (later.ok, named(later), bool(later.findings[0].found_at)) == (False, swapped, True)
    fault = enable(tmp_path)["fault"]
    assert (fault["code"], "without --yes" in fault["fix"]) == ("selftest.failed", True)
    assert f"--state-dir {tmp_path}/state`" in fault["fix"]
    assert run(guided=True).findings == ()
    assert enable(tmp_path)["accepted"]


@pytest.mark.slow
def test_a_jam_stands_until_that_joint_moves_and_is_never_the_baseline(run):
    sound = run(moved=[13, 23, 24])
    assert sound.baseline == sound.joints != {}
    jammed = run("stuck 23", "friction 24 0.01", moved=[13, 23, 24])
    assert (named(jammed), jammed.baseline) == ({("jammed", "left_knee")}, sound.joints)
    assert named(run(moved=[13])) == {("jammed", "left_knee")}
    assert run(moved=[13, 23, 24]).findings == ()


@pytest.mark.slow
def test_what_all_joints_have_lost_shows_against_the_baseline(run):
    run(moved=[13, 23])
    later = run("weak 13 0.6", "weak 23 0.6", moved=[13, 23])
    assert (later.ok, named(later)) == (True, {("slower", "left_knee"), ("slower", "right_knee")})


@pytest.mark.slow
def test_a_jammed_mouth_fails_the_test_and_does_not_refuse_enable(run, tmp_path):
    assert named(run("stuck mouth", moved=[34])) == {("jammed", "mouth")}
    assert enable(tmp_path)["accepted"]


def test_a_record_of_release_0_2_keeps_its_findings_standing(run, tmp_path):
    old = {"id": "swapped", "severity": "failed", "joint": "mouth"}
    old |= {"message": "m", "evidence": "e", "repair": "r"}
    figures = {"travel_rad": 0.3, "peak_ma": 9.0, "ma_per_rad": 5, "lag_s": 0.01, "friction_ma": 1}
    findings = [old, old | {"joint": "head_yaw"}]
    record = {"schema_version": 1, "ok": False, "guided": True, "findings": findings}
    (tmp_path / "state").mkdir()
    selftest_file(tmp_path / "state").write(record | {"joints": {"left_knee": figures}})
    assert not enable(tmp_path)["accepted"]
    assert named(run(moved=[23])) == {("swapped", "mouth"), ("swapped", "head_yaw")}


def test_a_newer_record_is_not_overwritten(run, tmp_path):
    (tmp_path / "state").mkdir()
    (path := tmp_path / "state/selftest.json").write_text(newer := '{"schema_version": 2}')
    assert (named(run()), path.read_text()) == ({("not_saved", None)}, newer)


@pytest.mark.slow
@pytest.mark.parametrize("silent", [20, 10])
def test_the_others_are_tested_while_one_servo_is_unplugged(run, monkeypatch, silent):
    monkeypatch.setattr(survey.xl330, "OTHER_BAUDS", ())
    monkeypatch.setattr("tests.support.bench.SHORT_TIMEOUT_S", 0.1)
    result = run(f"unplug {silent}", moved=[21, 34])
    assert {each.joint for each in result.findings} == {robot.joint_name(silent)}
    assert list(result.joints) == ["left_hip_roll", "mouth"]


def test_another_model_is_never_powered_and_refuses_enable(run, tmp_path):
    result = run("set 12 model 1190", "set 11 startup_configuration 1", moved=[12])
    wanted = {("wrong_model", "right_hip_pitch"), ("wrong_setting", "right_hip_roll")}
    assert (named(result), result.joints) == (wanted, {})
    assert not any(each.severity == "warning" for each in result.findings)
    assert "XL330-M077" in enable(tmp_path, "set 12 model 1190")["reason"]


def test_the_imu_is_only_pinged_and_sync_read(tmp_path, monkeypatch):
    monkeypatch.setattr(inspection, "PINGS", 2)
    monkeypatch.setattr(selftest, "safe_to_power", lambda *_: [])
    with twin_on_bench(tmp_path, "checksum 200 3") as (bench, bus):
        assert selftest.run_selftest(bench, tmp_path, guided=False).findings == ()
        asked = {each.instruction for each in bus.responder.requests if each.device_id == 200}
    assert asked == {Instruction.PING}


def test_a_latched_voltage_error_is_answered_with_the_setting_that_causes_it(tmp_path):
    fix = enable(tmp_path, "set 10 shutdown 53", "battery 8.2")["fault"]["fix"]
    assert ("`duckboard servo fix --config" in fix, "free the joint" in fix) == (True, False)


def test_a_damaged_calibration_stays_in_health_until_it_is_mended(tmp_path):
    def warnings():
        with rig_on_twin(tmp_path) as (rig, _):
            return [each["code"] for each in rig.health().get("warnings", [])]

    (tmp_path / "state").mkdir()
    (tmp_path / "state/calibration.json").write_text("{")
    assert [warnings(), warnings()] == [["calibration"]] * 2
    write_calibration(tmp_path / "state", Calibration())
    assert warnings() == []


@pytest.fixture
def command(bus, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SLOW_TIMEOUT_S", SHORT_TIMEOUT_S)
    monkeypatch.setattr(survey.xl330, "OTHER_BAUDS", ())
    monkeypatch.setattr(technician.Keyboard, "answer", lambda _: "y")

    def command(*words):
        places = "--config", str(config_for(bus)), "--state-dir", str(tmp_path)
        return CliRunner().invoke(main, [*words, *places], catch_exceptions=False)

    return command


def events(folder):
    book = book_file(folder / "vetbook.json").read()
    return [(each["kind"], each["text"]) for each in book["events"]]


def test_calibrate_measures_one_joint_through_garbled_replies(bus, command, tmp_path):
    stored = Calibration(dict.fromkeys(robot.JOINT_NAMES, 0.05), Tilt(1, 2))
    write_calibration(tmp_path, stored)
    for line in ("horn 32 -0.11", "garble 32 30", "set 14 drive_mode 1"):
        inject(bus, line)
    assert command("calibrate", "head_yaw").exit_code == 0
    now = calibration_file(tmp_path).read()
    assert now.offsets_rad == pytest.approx(stored.offsets_rad | {"head_yaw": -0.11}, abs=0.002)
    assert now.imu_tilt_deg == stored.imu_tilt_deg
    assert events(tmp_path)[-1] == ("calibration", "head_yaw was calibrated")


@pytest.mark.parametrize(
    ("text", "words"),
    [('{"schema_version": 2}', []), ('{"schema_version": 2}', ["mouth"]), ("{", ["mouth"])],
)
def test_calibrate_overwrites_nothing_that_it_cannot_read(bus, command, tmp_path, text, words):
    (tmp_path / "calibration.json").write_text(text)
    assert (command("calibrate", *words).exit_code, written(bus)) == (1, [])
    assert (tmp_path / "calibration.json").read_text() == text


def test_a_selftest_is_an_event_and_its_advice_keeps_the_places(
    bus, command, tmp_path, monkeypatch
):
    monkeypatch.setattr(inspection, "PINGS", 2)
    monkeypatch.setattr(selftest, "safe_to_power", lambda *_: [])
    inject(bus, "overload 11")
    (found,) = json.loads(command("selftest", "--yes", "--json").stdout)["findings"]
    assert found["repair"].endswith(f"--config {tmp_path}/bus.toml --state-dir {tmp_path}`")
    kind, text = events(tmp_path)[-1]
    assert (kind, "failed: servo 11 (right_hip_roll)" in text) == ("selftest", True)

"""doctor on a copy of a robot, beside a stand-in for robotd. The tables of faults: tests/system."""

import hashlib
import os
import re
import shutil
import threading
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from duckboard import paths
from duckboard.cli.main import main
from duckboard.doctor import answers, doctor
from duckboard.doctor.catalog import CATALOG
from duckboard.doctor.checks import board
from duckboard.fit.blame import WrongPolicy
from duckboard.model.errors import PolicyFault, SourceFault
from duckboard.policy.synthetic import write_synthetic
from tests.support.commands import CHECKOUT
from tests.support.doctor import (
    ORT_VERSION,
    SERIAL,
    Card,
    assert_only,
    examine,
    faults,
    ids,
    invoke,
    overheat,
    patient_doctor,
    unwell,
    waiting,
)
from tests.support.releases import tree
from tests.support.robotd import stock_robotd

READING_METHODS = {"hello", "robot.health", "robot.policies", "duckboard.status", "robot.subscribe"}


@pytest.fixture(scope="module", autouse=True)
def _one_gate():
    with patient_doctor():
        yield


@pytest.fixture
def card(tmp_path):
    return Card(tmp_path / "card")


@pytest.fixture
def robotd(card, socket_path):
    with stock_robotd(socket_path) as robotd:
        yield robotd


def statuses(report):
    return {check["name"]: check["status"] for check in report["checks"]}


@pytest.mark.parametrize(
    ("setting", "reason"),
    [("enabled = false", "policy.enabled is false"), ('mode = "roller"', "roller mode")],
)
def test_a_config_that_does_not_walk_is_in_the_first_line(card, setting, reason):
    card.configure(f"[policy]\n{setting}\n")
    report = examine(card)
    assert (report["ok"], report["will_walk"], faults(report)) == (True, False, [])
    assert reason in report["verdict"]


def test_a_healthy_robot_has_no_finding_and_is_only_asked(card, robotd):
    before = tree(card.folder)
    report = examine(card, robotd, "--strict")
    assert (report["verdict"], report["ok"], report["findings"]) == ("Will it walk? Yes.", True, [])
    assert statuses(report) == dict.fromkeys(doctor.CHECKS, "ok") | {"installation": "skipped"}
    assert (report["serial"], report["runtime"]["system"]) == (SERIAL, "1.28.0")
    assert (report["daemon"]["name"], report["daemon"]["pid"]) == ("robotd", os.getpid())
    assert report["slots"][0]["digest"] == hashlib.sha256(card.walk.read_bytes()).hexdigest()
    assert set(robotd.calls) == READING_METHODS
    assert tree(card.folder) == before


def test_status_works_beside_robotd(robotd):
    done = CliRunner().invoke(main, ["status", "--socket", str(robotd.socket_path)])
    assert (done.exit_code, done.output.splitlines()[:2]) == (
        0,
        ["healthy", "daemon   robotd 0.9.0"],
    )
    assert "velstand.onnx" in done.output


def test_an_old_robotd_that_sends_almost_nothing_crashes_no_check(card, robotd, monkeypatch):
    monkeypatch.setattr(answers, "FRAME_TIMEOUT_S", 0.01)
    robotd.health, robotd.policies, robotd.state = {"healthy": True}, {"mode": "walk"}, None
    report = examine(card, robotd)
    assert report["findings"] == []
    assert [statuses(report)[name] for name in ("loop", "robot")] == ["skipped"] * 2


def test_one_fault_fits_one_screen(card, robotd):
    waiting(robotd, bus={"missing": [23]})
    lines = invoke(card, robotd).output.splitlines()
    assert lines[0] == "Will it walk? No: no answer from servo 23 (left_knee)."
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80


def test_consequences_stand_under_their_first_cause(card, robotd):
    overheat(card)
    unwell(robotd, control_loop={"achieved_hz": 22.0, "missed": 9000})
    report = examine(card, robotd)
    (finding,) = report["findings"]
    assert (finding["id"], finding["severity"]) == ("board.hot", "failed")
    assert {each["id"] for each in finding["consequences"]} == {
        *("board.throttled", "loop.slow", "loop.missed_ticks", "daemon.unhealthy")
    }
    assert report["verdict"] == "Will it walk? No: the CPU is at 96 C."


def test_unrelated_faults_stay_apart_with_the_worst_first(card, robotd):
    robotd.health["battery"]["volts"] = 6.8
    unwell(robotd, degraded=True, control_loop={"last_tick_age_ms": 9000})
    card.override("stand")
    assert ids(examine(card, robotd)) == ["loop.stalled", "policy.missing", "battery.low"]


def test_a_file_lost_under_a_running_daemon_stops_only_the_next_start(card, robotd):
    card.walk.unlink()
    report = examine(card, robotd)
    assert (report["ok"], report["will_walk"]) == (False, True)
    assert "not after a restart" in report["verdict"]


def test_files_that_changed_after_robotd_started_are_named(card, robotd):
    robotd.started -= 3600
    assert ids(examine(card, robotd)) == ["daemon.stale_config", "daemon.stale_policy"]


def test_each_value_has_its_file_and_an_unknown_key_keeps_its_secret(card):
    card.configure('[control]\nhz = 40\ntoken = "hunter2"\n')
    assert examine(card)["config"] == [
        {"key": "policy.gain", "value": 200, "source": str(paths.BASE_CONFIG)},
        {"key": "control.hz", "value": 40, "source": str(paths.UPPER_CONFIG)},
        {"key": "control.token", "value": None, "source": str(paths.UPPER_CONFIG)},
    ]
    assert f"control.hz = 40 ({paths.UPPER_CONFIG})" in invoke(card, None, "-v").output


@pytest.mark.parametrize(
    ("gravity", "id"), [([1, 0, 0], "robot.gravity"), ([None] * 3, "robot.gravity_unknown")]
)
def test_strict_needs_gravity_to_point_down(card, robotd, gravity, id):
    robotd.state["safety"]["gravity"] = gravity
    assert examine(card, robotd)["ok"]
    report = examine(card, robotd, "--strict")
    assert (report["ok"], ids(report)) == (False, [id])


def test_strict_fails_on_a_warning(card, robotd):
    robotd.health["battery"]["volts"] = 6.8
    done = invoke(card, robotd, "--strict")
    assert (done.exit_code, done.output.splitlines()[-1]) == (1, "FAIL")


def test_a_misnamed_config_is_named(card):
    report = examine(card, None, "--config", "/etc/robot/robotd.tmol")
    assert_only(report, "config.missing", "robotd.tmol", "correct the path", "Probably")


def test_a_check_that_lacks_permission_is_no_crash(card, monkeypatch):
    def forbidden(folder):
        raise PermissionError(13, "Permission denied", folder)

    monkeypatch.setattr(board.psutil, "disk_usage", forbidden)
    assert_only(examine(card), "check.no_permission", "may not read", "sudo", "Probably")


def test_a_full_disk_is_named(card, monkeypatch):
    monkeypatch.setattr(board.psutil, "disk_usage", lambda _: SimpleNamespace(free=3 << 20))
    assert_only(examine(card), "board.disk_full", "3 MiB", "delete", "Probably")


def test_a_check_that_crashes_is_a_result_and_the_rest_run(card, robotd, monkeypatch):
    monkeypatch.setitem(doctor.CHECKS, "loop", lambda _: {}["ticks"])
    report = examine(card, robotd)
    assert_only(report, "check.crashed", "KeyError", "bug", "Cannot tell")
    assert (statuses(report)["loop"], statuses(report)["policies"]) == ("failed", "ok")


def test_a_check_that_hangs_is_a_result_and_the_rest_run(card, monkeypatch):
    release, real_wait = threading.Event(), doctor.wait
    monkeypatch.setitem(doctor.CHECKS, "installation", lambda _: release.wait())
    # The deadline comes when the others have finished, however slow this machine is.
    monkeypatch.setattr(doctor, "wait", lambda futures, _: real_wait(list(futures)[:-1]))
    report = examine(card)
    release.set()
    assert_only(report, "check.hung", "installation check", "--timeout", "Cannot tell")
    assert statuses(report)["policies"] == "ok"


def test_links_resolve_inside_the_card(card, tmp_path):
    outside = write_synthetic(tmp_path / "outside.onnx", marked=False)
    (tmp_path / "version").write_text("1.20.1")
    card.override().symlink_to(outside)
    card.at(ORT_VERSION).unlink()
    card.at(ORT_VERSION).symlink_to("../" * 20 + str(tmp_path / "version"))
    assert ids(examine(card)) == ["runtime.system_missing", "policy.missing"]

    shutil.copy(outside, card.at(outside))
    card.write(tmp_path / "version", "1.28.0")
    assert ids(examine(card)) == []


def test_text_from_a_file_cannot_drive_the_terminal(card):
    card.configure('[policy]\nwalk = "/\\u001b[2J\\nWill it walk? Yes.onnx"\n')
    output = invoke(card, None).output
    assert "\\x1b[2J\\nWill" in output
    assert "\x1b" not in output


def test_random_weights_that_robotd_walks_on_are_a_no(card, robotd):
    write_synthetic(card.walk)
    report = examine(card, robotd)
    assert (report["ok"], report["will_walk"], ids(report)[0]) == (False, False, "policy.synthetic")


def test_a_card_has_no_bus(card):
    done = invoke(card, None, "--bus")
    assert (done.exit_code, "give it no --root" in done.output) == (2, True)


def test_every_fault_of_the_gate_has_an_id():
    def codes(kind):
        return {code for sub in kind.__subclasses__() for code in (sub.code, *codes(sub))}

    # These arise only inside the agent, which reports them as a slot's error.
    agents_own = {
        "policy.changed",
        "policy.contradiction",
        "policy.unfit_for_body",
        "policy.over_budget",
        "policy.failed_trial",
        "policy.awaits_trial",
        "policy.too_slow",
        "policy.tuning_lost",
        "probation.no_way_back",
        "probation.withdrawn",
    }
    of_the_gate = codes(PolicyFault) - codes(SourceFault) - {SourceFault.code, WrongPolicy.code}
    assert of_the_gate - set(CATALOG) <= agents_own


def test_the_troubleshooting_page_lists_every_id_with_its_severity():
    page = (CHECKOUT / "docs/troubleshooting.md").read_text()
    marked = re.findall(r"^- `(\w+\.\w+)`(?: \((\w+)\))?:", page, re.M)
    listed = [(id, severity or "failed") for id, severity in marked]
    assert sorted(listed) == sorted((id, kind.severity) for id, kind in CATALOG.items())

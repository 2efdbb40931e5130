"""What --host sends to a robot and keeps of it, with a stand-in for the login."""

import contextlib
import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from duckboard import robot
from duckboard.cli import asking, remote
from duckboard.cli.main import main
from duckboard.client.shell import Done
from duckboard.release import sending
from duckboard.release.contents import Contents, Kind


@pytest.fixture
def shell(tmp_path, monkeypatch):
    shell = SimpleNamespace(host="duck", asked_for_password=False, files={}, words=None)
    shell.status, shell.has_socket = b"", True

    def talk(words, _variables, _shows, typed, interruptible):
        shell.words, shell.typed = words, list(typed)
        return Done(0, b"", b"")

    shell.talk, shell.read = talk, lambda path: shell.files.get(path.name)
    shell.run = lambda *words: Done(words[0] == "test" and not shell.has_socket, shell.status, b"")
    monkeypatch.setattr(remote, "login", lambda *_, **__: contextlib.nullcontext(shell))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("DUCKBOARD_HOST", "duck")
    return shell


def run(*words, typed=None):
    return CliRunner().invoke(main, list(map(str, words)), typed, catch_exceptions=False)


def test_only_the_command_line_is_forwarded(shell, tmp_path, monkeypatch):
    monkeypatch.setenv("DUCKBOARD_SOCKET", str(tmp_path / "twin.sock"))
    run("release", "rollback", "--wait", "5")
    assert shell.words[1:] == ["release", "rollback", "--wait=5"]


@pytest.mark.parametrize("option", ["--port", "--config"])
def test_practice_outranks_the_variable_but_not_the_option(shell, tmp_path, option):
    words = ("servo", "scan", option, tmp_path / "bus")
    run(*words)
    assert shell.words is None
    run(*words, "--host", "duck")
    assert shell.words[-1] == f"{option}={tmp_path / 'bus'}"


@pytest.mark.parametrize("typed", ["quack\ny\n\n", "y\n\n"])
def test_a_password_that_sudo_did_not_want_is_no_answer(shell, typed):
    run("calibrate", typed=typed)
    assert shell.typed == [b"y\n", b"\n"]


def test_a_question_names_the_robot(monkeypatch, capsys):
    monkeypatch.setenv(asking.REACHED_AS, "duck")
    assert asking.agrees("Go on?", lambda: b"y")
    assert capsys.readouterr().err == "duck: Go on? [y/N] "


def test_no_copy_of_a_calibration_is_lost(shell, tmp_path):
    def calibrate(offset, *options):
        offsets, tilt = dict.fromkeys(robot.JOINT_NAMES, offset), {"roll": 0, "pitch": 0}
        stored = {"schema_version": 1, "offsets_rad": offsets, "imu_tilt_deg": tilt}
        shell.files = {"machine-id": b"d0c", "calibration.json": json.dumps(stored).encode()}
        run("calibrate", *options)

    for each in (0.1,), (0.2,), (0.2,), (0.3, "--state-dir", tmp_path):
        calibrate(*each)
    copies = (tmp_path / "duckboard/calibrations").iterdir()
    kept = [
        (c.stem == "d0c", json.loads(c.read_text())["offsets_rad"]["left_knee"]) for c in copies
    ]
    assert sorted(kept) == [(False, 0.1), (True, 0.2)]


@pytest.mark.parametrize(
    ("policies", "has_socket", "asks"),
    [
        ({"homed": True, "slots": []}, True, True),
        ({"homed": True, "slots": [{"slot": "sitstand", "path": "sit.onnx"}]}, True, False),
        ({"homed": False, "slots": []}, True, False),
        (None, True, True),
        (None, False, False),
    ],
)
def test_a_take_over_by_a_release_that_never_asks(shell, monkeypatch, policies, has_socket, asks):
    old = Contents(Kind.RELEASE, "0.2.0", None, {}, "")
    monkeypatch.setattr(sending, "current_release", lambda _: old)
    shell.status = json.dumps({"policies": policies}).encode() if policies else b""
    shell.has_socket = has_socket
    said = run("service", "take-over").output
    assert ("cannot sit" in said, shell.words is None) == (asks, asks)

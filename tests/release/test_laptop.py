"""What a technician does with no robot at hand, and the defaults of an install."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from duckboard.cli.main import main
from duckboard.paths import Root
from duckboard.release import take_over_state, units
from duckboard.release.keys import own_key, trusted_keys
from duckboard.release.take_over_state import THIS_BOOT_ONLY, UNDONE, take_over_notice
from tests.support.policy_sets import write_set
from tests.support.releases import ARCH, STATE, archive_of, tree
from tests.support.robotd import stock_robotd

LIKE_WINDOWS = """
import os, select, signal, socket, sys
import psutil  # which has its own code for each system
sys.modules.update(dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"]))
del os.fork, os.killpg, os.fchown, os.fchmod, os.makedev, os.major, os.geteuid, os.getuid
del signal.alarm, signal.pthread_sigmask, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP
del signal.SIGCHLD, select.poll, socket.AF_UNIX
from click.testing import CliRunner
from duckboard.cli.main import main
for line in sys.argv[1:]:
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    print(result.exit_code, result.output.splitlines()[0])
"""


def run(*words, status=0, typed=None):
    result = CliRunner().invoke(main, list(map(str, words)), typed, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(autouse=True)
def no_key_yet(tmp_path, monkeypatch):
    monkeypatch.setenv("MINISIGN_CONFIG_DIR", str(tmp_path / "keys"))
    monkeypatch.delenv("SUDO_USER", raising=False)


def test_install_sh_stops_with_no_key_and_takes_the_users_own(root, bundles):
    words, before = ("service", "install", bundles("1.0.0"), "--root", root), tree(root)
    assert "duckboard release keygen" in run(*words, status=1)
    assert tree(root) == before
    run("release", "keygen", "--no-password")
    run(*words)
    assert [key.text for key in trusted_keys(Root(root))[0]] == [own_key().text]
    shutil.rmtree(own_key().file.parent)
    assert "nothing had to change" in run(*words)


@pytest.mark.slow
def test_a_card_of_another_processor_gets_its_first_release_and_an_update(root, bundles, tmp_path):
    other, number = {"amd64": ("arm64", 183), "arm64": ("amd64", 62)}[ARCH]
    (root / "bin").mkdir()
    (root / "bin/sh").write_bytes(b"\x7fELF".ljust(18, b"\0") + bytes([number, 0]))
    write_set(root / "opt/robot/policies/current")
    foreign = {"arch": other, "files": {"bin/duckboard": "#!/nowhere"}}
    first, second, third = (archive_of(bundles(v, **foreign)) for v in ("1.0", "2.0", "3.0"))
    ours = archive_of(bundles("4.0"))
    run("release", "keygen", "--no-password")
    run("release", "sign", first, second, ours)
    assert f"is built for {ARCH}" in run("release", "install", ours, "--root", root, status=1)
    for archive in first, second:
        assert ": installed" in run("release", "install", archive, "--root", root)
    assert (root / STATE / "current").readlink().name == "2.0"
    assert "Its agent runs the robot" in run("service", "take-over", "--root", root)

    run("release", "keygen", "--no-password", "--key", tmp_path / "new.key")
    run("release", "sign", third, "--key", tmp_path / "new.key")
    words = ("release", "install", third, "--root", root)
    assert "does not trust" in run(*words, status=1)
    assert "only a first install" in run(*words, "--trust", tmp_path / "new.pub", status=1)
    assert len(trusted_keys(Root(root))[0]) == 1


def test_a_take_over_on_a_read_only_root_is_announced_and_its_loss_is_seen(
    machine, root, monkeypatch, socket_path
):
    monkeypatch.setattr(units, "is_writable", lambda path: path.is_relative_to(root / "run"))
    monkeypatch.setattr(take_over_state, "paths", SimpleNamespace(LIVE=Root(root)))
    said = run("service", "take-over", "--root", root)
    assert said.index("only until the next boot") < said.index("validating")
    assert take_over_notice(Root(root)).code == THIS_BOOT_ONLY
    shutil.rmtree(root / "run")  # a reboot
    with stock_robotd(socket_path):
        assert "has undone the take-over" in run("status", "--socket", socket_path)
    doctor = CliRunner().invoke(main, ["doctor", "--root", str(root), "--json"])
    assert UNDONE in [each["id"] for each in json.loads(doctor.stdout)["findings"]]
    run("service", "take-over", "--root", root)
    assert take_over_notice(Root(root)).code == THIS_BOOT_ONLY
    shutil.rmtree(root / "run")
    run("service", "hand-back", "--root", root)
    assert take_over_notice(Root(root)) is None


def test_hand_back_names_only_what_this_robot_has(machine, root):
    for calibrated in False, True:
        if calibrated:
            (root / STATE / "calibration.json").write_text("{}")
        run("service", "take-over", "--root", root)
        said = run("service", "hand-back", "--root", root)
        assert ("robotd will ignore" in said, "calibration" in said) == (True, calibrated)


@pytest.mark.slow
def test_the_commands_work_without_what_windows_lacks(tmp_path, monkeypatch):
    """The stand-in for ssh fails as a robot that is off does."""
    (tmp_path / "ssh").write_text("#!/bin/sh\necho No route to host >&2; exit 255\n")
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    write_set(tmp_path / "set")
    archive = "dist/policies-1.tar.gz"
    local = ["release keygen --no-password", "release pack set --version 1"]
    local += [f"release sign {archive}"] * 2
    remote = [f"release install {archive}", "service take-over", "selftest", "calibrate"]
    lines = [*local, *(f"{line} --host duck" for line in (*remote, "servo scan"))]
    command = [sys.executable, "-c", LIKE_WINDOWS, *lines, "release rollback --root ."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    said = done.stdout.splitlines()
    assert [line[0] for line in said] == list("0000111112"), said
    assert set(said[4:-1]) == {"1 error: ssh to duck failed: No route to host"}

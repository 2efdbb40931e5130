"""--host, through a real ssh and sshd, as a user who may use the socket and has no root."""

import json
import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
from pathlib import Path

import psutil
import pytest

from duckboard import DaemonUnreachable, NoDaemon, Robot
from duckboard.client import upload
from duckboard.client.upload import delivered
from duckboard.model.file import read_model
from duckboard.policy.synthetic import write_synthetic
from duckboard.recording.file import load_recording
from tests.support.agent import running_agent
from tests.support.commands import DUCKBOARD, duckboard
from tests.support.remote import HOST, LOGIN_ID, admit_login, remote_login
from tests.support.robotd import stock_robotd
from tests.support.waiting import wait_for

AWKWARD = "it's a $(touch x) `name`; -v.onnx"


@pytest.fixture(scope="module")
def login():
    with remote_login() as login, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", login.env["PATH"])
        yield login


@pytest.fixture(scope="module")
def agent(login):
    with running_agent(login.folder / "robot") as agent:
        admit_login(agent.socket)
        yield agent


@pytest.fixture(scope="module")
def own_login():
    """As ourselves, since another user may have no way to this Python."""
    with remote_login(user=None) as login:
        yield login


@pytest.fixture
def robotd(login):
    with stock_robotd(Path(tempfile.mkdtemp(dir=login.folder)) / "a b:c.sock") as robotd:
        admit_login(robotd.socket_path)
        yield robotd


def there(agent, *words, **options):
    return agent.cli(*words, "--host", HOST, **options)


def document(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def requested(agent):
    with agent.robot() as robot:
        return next(robot.states()).move.requested


def our_ssh():
    return [child for child in psutil.Process().children() if child.name() == "ssh"]


def stored(agent):
    folders = (agent.state_dir / name for name in ("store", "incoming"))
    return sorted(path for folder in folders for path in folder.rglob("*"))


def test_status_is_the_same_through_the_option_and_the_variable(agent):
    by_option = document(there(agent, "status", "--json"))
    by_variable = document(agent.cli("status", "--json", env={"DUCKBOARD_HOST": HOST}))
    assert by_option["agent"]["pid"] == by_variable["agent"]["pid"] == agent.process.pid


def test_a_policy_that_the_robot_cannot_see_is_sent_into_a_store_that_only_root_writes(
    agent, tmp_path
):
    policy = write_synthetic(tmp_path / AWKWARD, seed=71)
    (slot,) = document(there(agent, "load", "kick_left", policy, "--json"))["slots"]
    copy = Path(slot["path"])
    assert (slot["digest"], copy.name) == (read_model(policy).digest, AWKWARD)
    assert copy.is_relative_to(agent.state_dir / "store")
    assert copy.stat().st_uid != LOGIN_ID


def test_record_and_report_bring_their_files_back(agent, own_login, tmp_path):
    saved = document(there(agent, "record", "--json", cwd=tmp_path))
    assert Path(saved["path"]).parent == tmp_path
    assert load_recording(Path(saved["path"])).header["reason"] == "requested"
    report = document(
        there(agent, "report", "--out", tmp_path / "r.tar.gz", "--json", env=own_login.env)
    )
    with tarfile.open(tmp_path / "r.tar.gz") as archive:
        assert len(archive.getnames()) == len(report["files"])
        assert any(name.endswith(Path(saved["robot_path"]).name) for name in archive.getnames())


def test_doctor_examines_the_robot_itself(agent, own_login):
    diagnosis = json.loads(there(agent, "doctor", "--json", env=own_login.env).stdout)
    assert diagnosis["daemon"]["name"] == "duckboard"


def test_the_python_client_moves_it_and_leaves_no_twist_and_no_ssh_behind(agent):
    with Robot(agent.socket, host=HOST) as robot:
        for state in robot.states():
            robot.move(vx=0.3)
            if state.move.requested == (0.3, 0, 0):
                break
        entrance = robot.tunnel.entrance
    assert requested(agent) == (0, 0, 0)
    assert (our_ssh(), entrance.parent.exists()) == ([], False)


def test_ctrl_c_in_drive_still_disables_the_robot_through_ssh(agent):
    keys, device = os.openpty()
    words = [*DUCKBOARD, "drive", "--host", HOST, "--socket", agent.socket]
    terminal = {"stdin": device, "stdout": device, "stderr": device, "start_new_session": True}
    with subprocess.Popen(words, **terminal) as drive, agent.robot() as robot:
        try:
            shown = b""
            while b"speed" not in shown:
                shown += os.read(keys, 4096)
            os.write(keys, b"ew")
            wait_for(lambda: robot.status().enabled and requested(agent) == (0.3, 0, 0))
            os.killpg(drive.pid, signal.SIGINT)  # as a terminal does: ssh gets it too
            assert drive.wait() == 0
        finally:
            drive.kill()
            os.close(keys)
            os.close(device)
        assert (robot.status().enabled, requested(agent)) == (False, (0, 0, 0))


@pytest.mark.parametrize("calls", [2, 5, "store", "load"])
def test_a_link_that_is_cut_leaves_all_as_it_was_or_wholly_changed(
    agent, tmp_path, monkeypatch, calls
):
    monkeypatch.setattr(upload, "PIECE_BYTES", 1000)
    policy = write_synthetic(tmp_path / "new.onnx", seed=100 + len(str(calls)) + (calls == 2))
    before = agent.settle()["roulade"], agent.config.read_bytes(), stored(agent)
    made = []

    class CutOff(Robot):
        def call(self, answer, method, /, **params):
            made.append(method)
            result = super().call(answer, method, **params)
            if calls in (len(made), method.partition(".")[2].removesuffix("Policy")):
                for ssh in our_ssh():
                    ssh.kill()
                    wait_for(lambda ssh=ssh: ssh.status() == psutil.STATUS_ZOMBIE)
            return result

    with (
        pytest.raises(DaemonUnreachable) as cut,
        CutOff(agent.socket, host=HOST) as robot,
        delivered(robot, policy) as copy,
    ):
        robot.load_policy("roulade", copy)
    assert not isinstance(cut.value, NoDaemon)
    if calls == "load":
        assert agent.settle()["roulade"]["digest"] == read_model(policy).digest
        agent.ask("duckboard.endUpload")  # answered once the agent has tidied up
        assert (str(copy) in agent.config.read_text(), copy.read_bytes()) == (
            True,
            policy.read_bytes(),
        )
    else:
        wait_for(lambda: stored(agent) == before[2])
        assert (agent.settle()["roulade"], agent.config.read_bytes()) == before[:2]


def test_where_only_robotd_runs_a_policy_goes_to_the_logins_home(login, robotd, tmp_path, shared):
    for name in "torch_external.onnx", "torch_external.onnx.data":
        shutil.copy(shared / "policies/exporters" / name, tmp_path)
    policy = tmp_path / "torch_external.onnx"
    place = ("--host", HOST, "--socket", robotd.socket_path)
    assert duckboard("status", *place).stdout.startswith("healthy\ndaemon   robotd")
    (slot,) = document(duckboard("load", "walk", policy, *place, "--json"))["slots"]
    assert Path(slot["path"]).is_relative_to(login.home)
    assert read_model(Path(slot["path"])).digest == read_model(policy).digest
    robotd.refusal = "not a policy for this robot"
    done = duckboard("load", "walk", write_synthetic(tmp_path / AWKWARD), *place)
    assert (done.returncode, robotd.refusal in done.stderr) == (1, True)
    assert list(Path(slot["path"]).parents[1].iterdir()) == [Path(slot["path"]).parent]


def test_a_missing_socket_a_forbidden_one_and_a_missing_program_are_told_apart(login, robotd):
    with pytest.raises(NoDaemon, match="no daemon answers on duck"):
        Robot(login.folder / "none.sock", host=HOST)
    place = ("--host", HOST, "--socket", robotd.socket_path, "--json")
    done = duckboard("report", "--out", login.folder / "r.tar.gz", *place)
    assert json.loads(done.stdout)["error"]["code"] == "host.not_installed"
    robotd.socket_path.chmod(0)
    assert json.loads(duckboard("status", *place).stdout)["error"]["code"] == "daemon.forbidden"


def test_a_login_that_fails_is_blamed_on_ssh(login):
    error = json.loads(duckboard("status", "--host", f"nobody@{HOST}", "--json").stdout)["error"]
    assert (error["code"], "Permission denied" in error["found"]) == ("host.unreachable", True)


def test_a_users_own_shared_connection_is_used_and_left_running(login, agent):
    plain = login.config.read_text()
    sharing = f"ControlMaster auto\nControlPersist 60\nControlPath {login.folder}/shared\n"
    login.config.write_text(plain + sharing)
    try:
        logins = (login.home / "log").read_text().count("Accepted")
        for _ in range(2):
            assert document(there(agent, "status", "--json"))["agent"]
        assert (login.home / "log").read_text().count("Accepted") == logins + 1
    finally:
        subprocess.run(["ssh", "-Oexit", HOST], capture_output=True)
        login.config.write_text(plain)

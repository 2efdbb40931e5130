"""Real fits, from the agent's own recordings to what each reader is told."""

import contextlib
import json
import os

import pytest

from duckboard.bodies.choose import make_body
from duckboard.bodies.twin.body import TwinBody
from duckboard.bodies.twin.figures import NOMINAL
from duckboard.bodies.twin.physics import Twin
from duckboard.recording.vetbook import book_path, replace_servo, update_book
from tests.support.agent import running_agent
from tests.support.commands import duckboard
from tests.support.policy_sets import only_walk
from tests.support.recordings import MAY_FALL, watch
from tests.support.remote import HOST, admit_login, remote_login
from tests.support.rig import Rig
from tests.support.simulator import simulator
from tests.support.trials import trial_json

LIKE_WINDOWS = """
import os, select, signal, sys
import psutil  # which has its own code for each system
sys.modules.update(dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"]))
del os.fork, os.killpg, os.fchown, os.nice, signal.alarm, select.poll
"""


def test_a_fall_from_delay_is_the_robots_fault_on_any_laptop(shared, tmp_path):
    walk, figures, page = (
        shared / "trained/walk.onnx",
        tmp_path / "duck.json",
        tmp_path / "fit.html",
    )
    with simulator(shared, unit={"delay_ms": 50}) as duck:
        with contextlib.closing(make_body(duck.body)) as body:
            rig = Rig(tmp_path, only_walk(walk) + MAY_FALL, body=body)
            rig.enable()
            (fall,) = next(filter(None, (watch(rig, 50, vx=0.3) for _ in range(120))))
        assert duck.read()["falls"] > 0
    (tmp_path / "sitecustomize.py").write_text(LIKE_WINDOWS)
    windows = {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    done = duckboard("fit", fall, "--json", "--out", figures, "--html", page, env=windows)
    told = json.loads(done.stdout)
    assert (done.returncode, told["findings"][0]["id"]) == (1, "delay")
    assert told["fall"]["blame"] == "robot"
    assert "delay_ms" in [each["figure"] for each in told["outside_training"]]
    assert page.stat().st_size
    assert trial_json(walk, "--bodies=0", "--robot", figures)[0] == 1
    assert trial_json(walk, "--bodies=0")[0] == 0


@pytest.mark.timeout(900)  # three fits
def test_a_knee_that_wears_is_found_over_ssh_and_in_a_report_until_it_is_replaced(shared, tmp_path):
    config = only_walk(shared / "trained/walk.onnx")
    with remote_login() as login:
        folder = login.folder / "robot"
        folder.mkdir()
        for figures in NOMINAL, NOMINAL.with_joint("right_knee", strength=0.5):
            rig = Rig(folder, config, body=TwinBody(Twin(figures)))
            rig.enable()
            for twist in {"vx": 0.3}, {"vyaw": 1.0}, {"vx": -0.3}, {"vx": 0.3, "vyaw": -0.5}:
                watch(rig, 250, **twist)
            watch(rig, 75, vx=0.0)
            rig.agent.close()

        with running_agent(folder, config, body="twin") as agent:
            admit_login(agent.socket)

            def warnings():
                findings = json.loads(agent.cli("doctor", "--json").stdout)["findings"]
                return [each["message"] for each in findings if each["check"] == "fit"]

            told = json.loads(agent.cli("fit", "--json", "--host", HOST, env=login.env).stdout)
            first = told["findings"][0]
            assert (first["id"], first["joint"]) == ("weak", "right_knee")
            assert first["message"] in warnings()
            agent.cli("report", "--out", tmp_path / "report.tar.gz")
            update_book(book_path(agent.state_dir), lambda book: replace_servo(book, 13))
            assert warnings() == []

    told = json.loads(duckboard("fit", "--json", tmp_path / "report.tar.gz").stdout)
    change = told["since_early"]["changes"][0]
    assert [each["message"] for each in told["findings"]] == [first["message"]]
    assert told["since_early"]["early_findings"] == []
    assert (change["joint"], change["figure"]) == ("right_knee", "strength")

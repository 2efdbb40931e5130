"""What `doctor`, `status` and `monitor` say once a guard has acted."""

import math
from types import SimpleNamespace

import pytest
from msgspec import structs

from duckboard.cli.views.diagnosis import render
from duckboard.cli.views.robot import echo_status
from duckboard.client.snapshot import Snapshot
from duckboard.doctor.answers import Answers
from duckboard.doctor.checks import loop as loop_check
from duckboard.doctor.checks import robot as robot_check
from duckboard.doctor.diagnosis import Diagnosis
from duckboard.doctor.evidence import DoctorOptions
from duckboard.doctor.findings import Result
from duckboard.doctor.monitor import status_line
from duckboard.protocol.health import Health
from duckboard.servos.findings import Places
from tests.support.recordings import watch
from tests.support.rig import Rig, shared_gate


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    rig.enable()
    return rig


def glance(rig):
    state = rig.tick()[0]
    agent = {**rig.call("duckboard.status"), "body": "bus"}
    answers = {"health": rig.health(), "policies": rig.call("robot.policies"), "state": state}
    return Snapshot.read({**answers, "agent": agent})


def diagnose(rig):
    evidence = SimpleNamespace(
        daemon=Answers(**structs.asdict(glance(rig))),
        settings=rig.loop.settings,
        places=Places(),
        client_command=lambda *words: " ".join(words),
    )
    daemon = Result("", facts={"health": rig.health()})
    return Diagnosis(DoctorOptions(), {"daemon": daemon, "robot": robot_check.check(evidence)})


def tip(rig, radians, ticks):
    rig.body.sample.gravity[:] = math.sin(radians), 0, -math.cos(radians)
    watch(rig, ticks, vx=0.1)


def test_a_robot_that_keeps_falling_gets_no_yes_while_it_happens_to_be_up(rig, capsys):
    for verdict in ("Will it walk? Yes.", "Will it walk? No: it keeps falling."):
        tip(rig, 1.5, 20)
        tip(rig, 0, 120)
        assert diagnose(rig).verdict == verdict
    echo_status(glance(rig))
    assert "2 since the start, 2 of them in a row" in capsys.readouterr().out


def test_a_parked_robot_is_one_finding_that_names_the_network(rig):
    tip(rig, 1.5, 900)
    first = diagnose(rig).findings[0]
    assert (first.id, "did not get it up" in first.found) == ("robot.parked", True)
    assert "robot.not_enabled" in [each.id for each in first.consequences]


def test_all_three_say_why_move_does_nothing(rig, capsys):
    rig.call("robot.pose", z=0.01)
    rig.tick(vx=0.2)
    assert "Not now: a client left a body pose active" in diagnose(rig).verdict
    echo_status(glance(rig))
    for said in (capsys.readouterr().out, status_line(glance(rig))):
        assert "a body pose is active, so move does nothing" in said


def test_doctor_gives_a_limited_command_the_posture_and_the_missing_detector(rig):
    rig.tick(vx=2.0)
    diagnosis = diagnose(rig)
    assert [each.id for each in diagnosis.findings] == ["robot.limited"]
    screen = "\n".join(render(diagnosis, 200, verbose=True))
    assert "posture standing" in screen
    assert "pick-up detector: none" in screen


def test_doctor_says_why_a_configured_detector_does_not_run(tmp_path):
    rig = Rig(tmp_path, f'[pickup]\nmodel = "{tmp_path}/gone.onnx"')
    rig.agent.pickup.load(shared_gate())
    (found,) = [each for each in diagnose(rig).findings if each.id == "robot.no_detector"]
    assert "gone.onnx: no such file" in found.found


def test_a_joint_far_outside_its_range_fails_by_name(tmp_path):
    rig = Rig(tmp_path)
    rig.body.sample.positions[14] = -2.5
    diagnosis = diagnose(rig)
    assert diagnosis.exit_code == 1
    assert "No: servo 14 (right_ankle) reads -2.50 rad" in diagnosis.verdict


def test_a_stalled_ramp_fails_and_names_the_joint(tmp_path):
    rig = Rig(tmp_path)
    rig.body.sample.positions[7], rig.body.write = 1.5, lambda _: None
    rig.call("robot.init")
    rig.labels(110)
    diagnosis = diagnose(rig)
    assert (diagnosis.exit_code, diagnosis.will_walk) == (1, False)
    assert "(head_yaw) stalled at 1.50 rad" in diagnosis.findings[0].found


def test_missed_ticks_are_a_share_of_those_that_were_due(rig):
    health = {"control_loop": {"target_hz": 50, "ticks": 1850, "missed": 3020}}
    daemon = Answers(health=Health.read(health))
    evidence = SimpleNamespace(daemon=daemon, settings=rig.loop.settings, client_command=str)
    result = loop_check.check(evidence)
    assert "3,020 of 4,870 ticks missed" in result.summary
    assert result.findings[0].found.startswith("3,020 of 4,870")

"""Starting from the seat, resting, shutting down and being picked up, on a fake clock."""

import itertools

import numpy as np
import pytest

from duckboard import robot
from duckboard.bodies.body import BodyFault, Vitals
from duckboard.bodies.fake import FakeBody
from duckboard.control.phases import PhaseEvent
from tests.support import models
from tests.support.rig import Rig, shared_gate

HOME = list(robot.HOME_POSE)
SEAT = [0, 0, -0.4079, 1.35, 0, *HOME[5:10], 0, 0, 0.4079, -1.35, 0]
SLUMPED = [0, 0, -0.5236, 1.3, 0, 0.5, 1.6, 0, 0, 0, 0, 0, 0.5236, -1.3, 0]
NO_SITSTAND = '[policy]\nsitstand = "none"\n'


class PosedBody(FakeBody):
    """Starts in that pose."""

    def __init__(self, pose, gravity=(0, 0, -1)):
        super().__init__()
        self.sample.positions[:], self.sample.gravity[:] = pose, gravity


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def runs(labels):
    return [(label, len(list(same))) for label, same in itertools.groupby(labels)]


def do(rig, skill):
    answer = rig.call("robot.do", skill=skill)
    return answer.get("reason", answer["accepted"])


def sit(rig):
    rig.enable()
    assert do(rig, "sit_toggle") is True
    rig.tick(101)


@pytest.mark.parametrize("method", ["init", "enable"])
@pytest.mark.parametrize(
    ("pose", "gravity", "config", "posture", "goal"),
    [
        (SLUMPED, (0, 0, -1), "", "seated", SEAT),
        (SLUMPED, (0, 0, -1), NO_SITSTAND, "seated", HOME),
        (SLUMPED, (1, 0, 0), "", "lying", HOME),
        (np.add(HOME, 0.05), (0, 0, -1), "", "standing", HOME),
    ],
)
def test_torque_comes_on_toward_the_pose_that_fits_the_posture(
    tmp_path, method, pose, gravity, config, posture, goal
):
    rig = Rig(tmp_path, config, body=PosedBody(pose, gravity))
    assert rig.call("duckboard.status")["posture"] == posture
    rig.call(f"robot.{method}", **({"on": True} if method == "enable" else {}))
    ramp = [frame["targets"] for frame in rig.tick(100)]
    assert np.allclose(ramp, np.linspace(pose, goal, 101)[1:])


def test_a_robot_that_is_enabled_seated_holds_the_seat_and_then_rises(tmp_path):
    rig = Rig(tmp_path, body=PosedBody(SLUMPED))
    rig.call("robot.init")
    assert rig.tick(300)[-1]["targets"] == SEAT
    assert rig.call("robot.policies")["sitting"]
    rig.call("robot.enable", on=True)
    (first,) = rig.tick()
    held = np.delete(np.subtract(SEAT, HOME), robot.MOUTH)
    assert rig.observation[34:48] == pytest.approx(held)
    raw = HOME[3] + rig.controller.frame.action[3]
    assert first["targets"][3] == pytest.approx(0.7 * raw + 0.3 * SEAT[3])
    assert runs([first["policy"], *rig.labels(200)]) == [("sit", 100), ("rise", 50), ("walk", 51)]


def test_an_init_holds_a_seat_that_the_policy_took(rig):
    sit(rig)
    seat = rig.tick()[0]["targets"]
    rig.call("robot.init")
    assert all(frame["targets"] == seat for frame in rig.tick(150))


def test_the_seat_refuses_all_but_rising(rig):
    rig.enable()
    do(rig, "sit_toggle")
    rig.tick(99)
    assert do(rig, "sit_toggle") == "the robot is still sitting down"
    assert not rig.call("robot.safeToRestart")["safe"]
    rig.tick()
    for skill in ("kick_left", "roulade", "ground_pick"):
        assert do(rig, skill) == f"the robot is seated: for {skill}, stand it up first"
    assert do(rig, "sit_toggle") is True
    rig.tick()
    assert do(rig, "kick_left") == "the robot is still standing up"


def test_a_seated_skill_needs_the_seat_and_ends_in_it(tmp_path):
    skill = 'name = "wave"\npath = "roulade.onnx"\nduration = 0.2\nentry_pose = "Seated"'
    rig = Rig(tmp_path, f"[[policy.skill]]\n{skill}")
    rig.enable()
    assert "sit the robot down first" in do(rig, "wave")
    sit(rig)
    assert do(rig, "wave") is True
    assert runs(rig.labels(20)) == [("wave", 10), ("sit", 10)]


@pytest.mark.parametrize("method", ["rest", "shutdown", "rebootMotors"])
def test_a_driving_robot_stops_sits_and_lies_down_before_torque_is_cut(rig, method):
    rig.enable()
    rig.tick(30, vx=0.3)
    assert rig.call(f"robot.{method}") == {"accepted": True}
    frames = rig.tick(100, vx=0.3)
    assert "lying down" in rig.call("robot.enable", on=True)["reason"]
    assert "lying down" in rig.call("robot.init")["reason"]
    frames += rig.tick(160)
    assert rig.body.torque
    frames += rig.tick(40)
    labels = [frame["policy"] for frame in frames]
    assert runs(labels)[1:3] == [("sit", 150), ("rest", 100)]
    assert frames[labels.index("sit") - 1]["move"]["applied"][0] < 0.03
    assert frames[-1]["joints"][3] == pytest.approx(1.5493)
    assert (rig.body.torque, rig.call("duckboard.status")["enabled"]) == (False, False)
    assert bool(rig.controller.shut_down) == (method == "shutdown")


@pytest.mark.parametrize("method", ["rest", "shutdown", "rebootMotors"])
@pytest.mark.parametrize("how", ["disabled", "no sitstand", "fallen"])
def test_a_powered_robot_that_cannot_sit_is_lowered_by_fading_its_gain(tmp_path, method, how):
    rig = Rig(tmp_path, NO_SITSTAND if how == "no sitstand" else "")
    rig.enable()
    if how == "disabled":
        rig.call("robot.enable", on=False)
    rig.body.sample.gravity[:] = (1, 0, 0) if how == "fallen" else (0, 0, -1)
    rig.tick(20)
    rig.call(f"robot.{method}")
    gains = []
    while rig.body.torque:
        gains.append(rig.body.gain)
        assert rig.labels(1)[0] in (("held",) if how == "disabled" else ("held", "walk"))
    assert sorted(set(gains), reverse=True) == [*range(200, -1, -20)] == [*dict.fromkeys(gains)]
    assert 100 <= len(gains) <= 110


@pytest.mark.parametrize("method", ["rest", "shutdown", "rebootMotors"])
def test_none_of_them_turns_torque_on(rig, method):
    rig.body.set_torque = lambda on: pytest.fail("torque came on") if on else None
    rig.call(f"robot.{method}")
    assert set(rig.labels(150)) == {"held"}
    assert rig.call("duckboard.status")["torque"] is False


def test_a_shutdown_during_a_rest_waits_for_its_end(rig):
    rig.enable()
    rig.call("robot.rest")
    rig.tick(100)
    rig.call("robot.shutdown")
    rig.tick(150)
    assert (rig.body.torque, rig.controller.shut_down) == (True, None)
    rig.tick(10)
    assert (rig.body.torque, rig.controller.shut_down) == (False, PhaseEvent.SHUTDOWN)


@pytest.mark.parametrize("after", [2, 50, 200])
def test_a_relax_cuts_a_rest_short_and_a_disable_stops_its_policy(tmp_path, after):
    for method, params in (("robot.relax", {}), ("robot.enable", {"on": False})):
        rig = Rig(tmp_path)
        rig.enable()
        rig.call("robot.rest")
        rig.tick(after)
        rig.call(method, **params)
        assert rig.labels(1) == ["held"]
        assert rig.body.torque == (method == "robot.enable")
        assert set(rig.labels(110)) == {"held"}
        assert not rig.body.torque


@pytest.mark.parametrize(
    ("method", "params", "left"),
    [("rest", {}, []), ("rebootMotors", {}, []), ("rebootMotors", {"ids": [23]}, ["13"])],
)
def test_a_reboot_clears_latched_errors(rig, method, params, left):
    rig.enable()
    rig.body.vitals = Vitals(7.4, (30.0,) * 15, {23: ("overload",), 13: ("overload",)})
    rig.tick(55)
    rig.call(f"robot.{method}", **params)
    rig.tick(160)
    assert list(rig.health()["motors"].get("hardware_errors", ())) == left
    assert rig.call("robot.enable", on=True)["accepted"] == (not left)


@pytest.mark.parametrize("during", ["reboot", "connect"])
def test_a_reboot_that_is_asked_for_while_the_reconnect_thread_works_is_not_lost(rig, during):
    rig.call("robot.relax")
    rig.tick()
    rebooted = []
    rig.body.reboot = rebooted.extend
    usual = getattr(rig.body, during)

    def slowly(*ids):
        setattr(rig.body, during, usual)
        rig.call("robot.rebootMotors", ids=[13])
        rig.loop.tick(rig.now)
        usual(*ids)
        raise BodyFault("no answer from servo 30", expected="", found="", fix="")

    setattr(rig.body, during, slowly)
    rig.call("robot.rebootMotors", ids=[23])
    rig.tick(60)
    assert rebooted == [23, 13]


def test_a_rest_lets_a_roulade_come_back_up_and_then_sits(rig):
    rig.enable()
    do(rig, "roulade")
    rig.body.sample.gravity[:] = 0, 0, 1
    rig.tick(20)
    rig.call("robot.rest")
    assert set(rig.labels(15)) == {"roulade"}
    rig.body.sample.gravity[:] = 0, 0, -1
    assert [label for label, _ in runs(rig.labels(60))] == ["roulade", "walk", "sit"]


@pytest.mark.parametrize(
    ("pseudo_terminal", "command", "powers_off"),
    [(False, "", True), (True, "true", True), (True, "", False)],
)
def test_torque_does_not_come_on_while_the_board_powers_off(
    tmp_path, monkeypatch, pseudo_terminal, command, powers_off
):
    monkeypatch.setattr("subprocess.run", lambda *_, **__: None)
    monkeypatch.setenv("DUCKBOARD_POWEROFF_COMMAND", command)
    body = FakeBody()
    body.real, body.pseudo_terminal = True, pseudo_terminal
    rig = Rig(tmp_path, body=body)
    rig.call("robot.shutdown")
    rig.tick(110)
    assert rig.call("robot.init")["accepted"] != powers_off
    assert rig.call("robot.enable", on=True)["accepted"] != powers_off
    rig.tick(5)
    assert (body.torque, bool(rig.controller.shut_down)) == (not powers_off, powers_off)


def test_a_reboot_of_an_unknown_id_is_refused(rig):
    assert "no servo has the id 200" in rig.call("robot.rebootMotors", ids=[200])["reason"]


@pytest.mark.parametrize(
    ("real", "pseudo_terminal", "variable", "ran"),
    [
        (True, False, False, "systemctl poweroff"),
        (True, True, False, None),
        (True, True, True, "halt -p"),
        (False, False, True, None),
    ],
)
def test_only_a_robots_own_board_is_powered_off_unless_a_command_is_given(
    tmp_path, monkeypatch, real, pseudo_terminal, variable, ran
):
    commands = []
    monkeypatch.setattr("subprocess.run", lambda words, **_: commands.append(" ".join(words)))
    monkeypatch.setenv("DUCKBOARD_POWEROFF_COMMAND", "halt -p" * variable)
    body = FakeBody()
    body.real, body.pseudo_terminal = real, pseudo_terminal
    rig = Rig(tmp_path, body=body)
    rig.call("robot.shutdown")
    for _ in range(15):
        rig.tick(10)
        rig.agent.housekeeping()
    rig.agent.close()
    assert commands == [ran] * bool(ran)


@pytest.mark.parametrize(("config", "seated"), [("", True), (NO_SITSTAND, False)])
def test_an_exit_ends_the_stride_sits_where_it_can_and_leaves_torque_on(tmp_path, config, seated):
    rig = Rig(tmp_path, config)
    rig.enable()
    rig.body.sample.velocities[3] = 3  # a gait that never stands still
    rig.tick(30, vx=0.3)
    rig.controller.commands.order(PhaseEvent.EXIT)
    labels = []
    while not rig.controller.may_exit:
        labels += rig.labels(1, vx=0.3)
    assert (labels.count("walk"), labels.count("sit")) == (125, 100 * seated)
    assert len(labels) - labels.count("sit") < 150
    assert rig.body.torque
    assert not rig.call("robot.enable", on=True)["accepted"]


def detector(path, shape=(1, 50, 63)):
    """Its probability is the newest row's gyro x, divided by the oldest row's gravity z."""
    nodes = [
        models.node("Flatten", ["features"], ["flat"]),
        models.node("Gather", ["flat", "newest"], ["gyro"], axis=1),
        models.node("Gather", ["flat", "oldest"], ["gravity"], axis=1),
        models.node("Div", ["gyro", "gravity"], ["ratio"]),
        models.node("Abs", ["ratio"], ["held"]),
    ]
    places = {"newest": [(shape[1] - 1) * shape[2]], "oldest": [5]}
    tensors = [models.constant(name, index, np.int64) for name, index in places.items()]
    ports = [models.port("features", shape)], [models.port("held", [1, 1])]
    return models.save(path, nodes, *ports, tensors)


def with_detector(tmp_path, path, more=""):
    rig = Rig(tmp_path, f'[pickup]\nmodel = "{path}"\n{more}')
    rig.agent.pickup.load(shared_gate())
    return rig


def test_a_detector_that_has_passed_before_needs_no_gate(tmp_path):
    path = with_detector(tmp_path, detector(tmp_path / "detector.onnx")).agent.pickup.path
    rig = Rig(tmp_path, None)
    rig.agent.pickup.load(gate=None)
    assert rig.agent.pickup.path == path == tmp_path / "detector.onnx"


def test_a_robot_that_is_picked_up_pauses_and_goes_on_when_it_is_put_down(tmp_path):
    rig = with_detector(tmp_path, detector(tmp_path / "detector.onnx"))
    gyro = rig.body.sample.gyro
    gyro[0] = 0.9
    rig.enable()
    frames = rig.tick(70)
    assert runs(frame["safety"]["picked_up"] for frame in frames) == [(False, 52), (True, 18)]
    assert (frames[-1]["policy"], frames[-1]["safety"]["gain"]) == ("held", 200)
    assert frames[-1]["targets"][3] == pytest.approx(HOME[3] - 0.145)
    row = rig.controller.pickup._detector.window[-1]
    assert (row[9], row[37], row[62]) == pytest.approx((-0.145, -0.145, 1))
    assert "picked up" in do(rig, "kick_left")
    gyro[0] = 0.5
    assert set(rig.labels(50)) == {"held"}
    gyro[0] = 0.3
    assert runs(rig.labels(10)) == [("held", 3), ("walk", 7)]

    gyro[0] = 0.9
    do(rig, "roulade")
    assert runs(rig.labels(104)) == [("roulade", 50), ("walk", 54)]
    assert rig.tick()[0]["safety"]["picked_up"]
    gyro[0] = np.nan  # which makes the detector fail
    assert not rig.tick()[0]["safety"]["picked_up"]
    assert rig.call("duckboard.status")["warning_codes"] == ["pickup.unusable"]


@pytest.mark.parametrize(
    ("write", "why"),
    [
        (lambda path: detector(path, (1, 40, 63)), "expected one float32 input, features"),
        (lambda path: path.write_text("<html>"), "a saved web page"),
    ],
)
def test_a_detector_that_fails_the_gate_is_a_warning_and_there_is_no_pause(tmp_path, write, why):
    write(tmp_path / "detector.onnx")
    rig = with_detector(tmp_path, tmp_path / "detector.onnx")
    status = rig.call("duckboard.status")
    assert (status["pickup_detector"], why in status["warnings"][0]) == (None, True)
    assert rig.health()["healthy"]


def test_with_no_detector_there_is_no_warning(rig):
    rig.agent.pickup.load(shared_gate())
    status = rig.call("duckboard.status")
    assert (status["pickup_detector"], status["warnings"]) == (None, [])

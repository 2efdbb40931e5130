"""Before a restart, on real sockets: our agent, and a stand-in that has only robotd's methods."""

from types import SimpleNamespace

import pytest

from duckboard.cli import asking
from duckboard.paths import Root
from duckboard.release import sitting
from duckboard.release.contents import Contents, Kind
from duckboard.release.errors import Declined, NotSafe
from duckboard.release.machine import Machine, Timeouts
from duckboard.release.sending import would_topple_unasked
from tests.support.agent import running_agent
from tests.support.commands import duckboard
from tests.support.robotd import stock_robotd


def prepare(socket, tmp_path, consent=pytest.fail):
    said = []
    machine = Machine(Root(tmp_path), None, socket, Timeouts(safe_s=0), said.append, consent)
    sitting.prepare_for_restart(machine)
    return "\n".join(said)


@pytest.fixture
def robotd(socket_path, monkeypatch):
    """It answers `robot.do` with `verdict`, and sits if it `obeys`."""
    monkeypatch.setattr(sitting, "_DESCENT_S", 0)
    monkeypatch.setattr(sitting, "_TIME_TO_REACT_S", 0)
    with stock_robotd(socket_path) as robotd:
        robotd.verdict, robotd.obeys, usual = {"accepted": True}, True, robotd.answer

        def answer(method):
            otherwise = usual(method)
            if method == "robot.do":
                robotd.policies["sitting"] ^= robotd.obeys
                return {"result": robotd.verdict}
            return {"result": {"accepted": True}} if method == "robot.stop" else otherwise

        robotd.answer = answer
        yield robotd


@pytest.mark.slow
def test_a_balancing_agent_sits_and_an_idle_one_is_left_alone(tmp_path):
    with running_agent(tmp_path) as agent:
        assert prepare(agent.socket, tmp_path) == ""
        assert not agent.call("duckboard.status")["enabled"]
        agent.enable()
        agent.wait_for(lambda: agent.call("robot.safeToRestart")["safe"])
        assert "sitting the robot down" in prepare(agent.socket, tmp_path)
        assert agent.call("robot.policies")["sitting"]


def test_robotd_sits_and_a_second_command_does_not_stand_it_up(robotd, tmp_path):
    for _ in range(2):
        assert "warning" not in prepare(robotd.socket_path, tmp_path)
        assert robotd.policies["sitting"]
    assert robotd.calls.count("robot.do") == 1


@pytest.mark.parametrize(
    ("verdict", "why"),
    [
        ({"accepted": False, "reason": "no sitstand policy"}, "no sitstand policy"),
        ({"accepted": True}, "did not do it"),
    ],
)
def test_a_robot_that_cannot_sit_is_stopped_only_with_consent(robotd, tmp_path, verdict, why):
    robotd.verdict, robotd.obeys = verdict, False
    with pytest.raises(Declined, match=why):
        prepare(robotd.socket_path, tmp_path, asking.consent(yes=False))  # and no terminal
    assert "robot.stop" not in robotd.calls
    said = prepare(robotd.socket_path, tmp_path, asking.consent(yes=True))
    assert why in said
    assert "will stand with no balance" in said
    assert "robot.stop" in robotd.calls


@pytest.mark.parametrize("state", [{"policy": "held"}, {"safety": {"fallen": True}}])
def test_a_robot_that_does_not_balance_is_not_moved(robotd, tmp_path, state):
    robotd.state |= state
    assert prepare(robotd.socket_path, tmp_path) == ""
    assert "robot.do" not in robotd.calls


def test_a_robot_that_someone_drives_is_not_taken_from_them(robotd, tmp_path):
    robotd.safe = {"safe": False, "reason": "walking"}
    with pytest.raises(NotSafe):
        prepare(robotd.socket_path, tmp_path)
    assert set(robotd.calls) == {"robot.safeToRestart"}


@pytest.mark.slow
@pytest.mark.parametrize("sitstand", [False, True])
def test_the_laptop_asks_for_a_release_that_never_does(tmp_path, sitstand):
    with running_agent(tmp_path, "" if sitstand else '[policy]\nsitstand = "none"\n') as agent:

        def run(_program, *words):
            return SimpleNamespace(out=duckboard(*words, "--socket", agent.socket).stdout)

        def would_topple(version):
            release = Contents(Kind.RELEASE, version, None, {}, "")
            return would_topple_unasked(SimpleNamespace(run=run), release, [])

        assert not would_topple("0.2.0")
        agent.enable()
        assert (would_topple("0.2.0"), would_topple("0.3.0")) == (not sitstand, False)

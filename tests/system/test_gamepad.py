"""All that the stock gamepad's daemon sends, over a real socket, and its button bindings."""

import json

import pytest

from duckboard import __version__
from duckboard.agent.rpc.identity import identity_path
from duckboard.client.connection import Connection
from duckboard.paths import SOCKET
from tests.support.agent import running_agent
from tests.support.rig import Rig

# The stock set's motions last for seconds. Here only their order matters.
QUICK = "[policy]\nground_pick_period = 0.2\n"


def test_only_sound_light_and_emotions_are_refused_and_nothing_powers_off(tmp_path):
    powered_off = tmp_path / "powered-off"
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/systemctl").write_text(f"#!/bin/sh\n: > {powered_off}\n")
    (tmp_path / "bin/systemctl").chmod(0o755)
    env = {"PATH": str(tmp_path / "bin"), "DUCKBOARD_POWEROFF_COMMAND": ""}
    refused = []
    with running_agent(tmp_path, QUICK, env=env) as agent:

        def press(method, **params):
            if not agent.call(method, **params)["accepted"]:
                refused.append(params.get("skill", method))

        def until(**wanted):
            agent.wait_for(lambda: wanted.items() <= agent.call("duckboard.status").items())

        def start():
            press("robot.init")
            press("robot.enable", on=False, toggle=True)
            until(phase="driving")

        assert agent.call("hello", api_version=68, client="padd")["api_version"] == 68
        assert agent.call("robot.mode") == {"mode": "walk"}
        start()

        for sign in (1, -1):
            agent.notify("robot.sound", tag="wheee", hold=sign > 0)
            press("robot.mouth", open=max(sign, 0))
            press("robot.head", neck_pitch=2.5 * sign, head_yaw=2.5 * sign, head_roll=2.5 * sign)
            press("robot.pose", z=0.01 if sign > 0 else -0.025, roll=0.2618 * sign, active=True)
            press("robot.move", vx=0.4 if sign > 0 else -0.3, vy=0.3 * sign, vyaw=sign)
            with Connection(agent.socket, 60) as viewer:
                move = next(iter(viewer.states()))["move"]
            assert move["source"] == "padd"
            assert not [name for name in move.get("limited_by", ()) if name.startswith("max_")]
        press("robot.pose", active=False)
        press("robot.head")
        press("robot.move")

        press("robot.do", skill="ground_pick")
        for emotion in ("excited", "yes", "no"):
            press("robot.do", skill=emotion)
        press("robot.sound", tag="chirp")
        press("robot.flashlight", toggle=True)
        for _ in ("sits", "rises"):
            agent.wait_for(lambda: agent.call("robot.do", skill="sit_toggle")["accepted"])
        agent.wait_for(lambda: agent.label() in ("walk", "stand"))

        press("robot.enable", on=False)
        start()
        press("robot.rest")
        until(torque=False, phase="relaxed")
        agent.wait_for(lambda: agent.call("robot.init")["accepted"])
        until(torque=True)
        press("robot.shutdown")
        until(torque=False)

        identity = identity_path(agent.socket)
        told = {"service": "robotd", "version": __version__, "pid": agent.process.pid}
        assert json.loads(identity.read_text()) == told
        assert agent.stop() == 0
        assert not identity.parent.exists()
    assert refused == ["excited", "yes", "no", "robot.sound", "robot.flashlight"]
    assert not powered_off.exists()


def test_the_robots_own_socket_has_its_identity_where_the_stock_tools_look():
    assert str(identity_path(SOCKET)) == "/run/robotd/identity.json"


def bindings(rig):
    return {each.pop("button"): each for each in rig.call("pad.bindings")["bindings"]}


def test_a_button_is_bound_unbound_and_reset_in_the_config_whose_comments_stay(tmp_path):
    rig = Rig(tmp_path, '# mine\n[pad]\nb = "gone"\n')
    assert bindings(rig)["a"] == {"skill": "sit_toggle", "overridden": False}
    assert "no skill 'gone'" in bindings(rig)["b"]["error"]
    for wish in (
        {"button": "X", "skill": "roulade"},
        {"button": "a", "skill": ""},
        {"button": "b"},
    ):
        assert rig.call("pad.bind", **wish)["accepted"]
    assert rig.config.read_text() == '# mine\n[pad]\nx = "roulade"\na = ""\n'
    assert [bindings(rig)[button] for button in "abx"] == [
        {"skill": "", "overridden": True},
        {"skill": "ground_pick", "overridden": False},
        {"skill": "roulade", "overridden": True},
    ]


@pytest.mark.parametrize(
    ("config", "wish", "named"),
    [
        ("", {"button": "start", "skill": "roulade"}, "a, b, x, y, lb, rb"),
        ("", {"button": "x", "skill": "fly"}, "sit_toggle, ground_pick"),
        ("pad = 3\n", {"button": "x", "skill": "roulade"}, "edit the file by hand"),
    ],
)
def test_a_binding_that_cannot_work_is_refused_and_not_written(tmp_path, config, wish, named):
    rig = Rig(tmp_path, config)
    answer = rig.call("pad.bind", **wish)
    assert (answer["accepted"], named in json.dumps(answer)) == (False, True)
    assert rig.config.read_text() == config

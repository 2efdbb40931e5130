"""The health verdict, against a scripted daemon on a real socket. tests/arm64 has the real one."""

import itertools
import json
import socketserver
import threading
import types

import pytest
from msgspec import structs

from duckboard.protocol import jsonrpc
from duckboard.release import activation, health, installer, service
from duckboard.release.contents import Kind
from duckboard.release.errors import NotSafe, RolledBack, SystemdRefused
from duckboard.release.history import read_history
from duckboard.release.systemd import Systemd
from duckboard.release.units import AGENT
from duckboard.release.version_store import STOCK
from tests.support.releases import check_report

HEALTHY = {"healthy": True}
LOADING = {"healthy": False, "reason": "policies are not loaded", "reasons": [{"code": "loading"}]}
RESTARTED = HEALTHY | {"control_loop": {"ticks": 0}}
LOST_STAND = {"degraded": True, "slots": check_report(stand="opset 9")["slots"]}


def slow(hz):
    return {"healthy": False, "reason": f"the loop runs at {hz} Hz", "reasons": [{"code": "slow"}]}


def without(*servos):
    return {"degraded": True, "reason": f"missing {servos}", "bus": {"missing": servos}}


class Robot(Systemd):
    """A release answers with the next state of its script, and then stays in the last one."""

    def __init__(self, store, sets):
        self.store, self.sets = store, sets
        self.scripts = {"1.0.0": [HEALTHY]}
        self.running, self.calls, self.moving_for, self.now = "1.0.0", [], 0, 0
        self._ticks = itertools.count(1)

    def is_active(self, unit):
        return unit != AGENT

    def run_apart(self, *_):
        pass

    def call(self, verb, *words, **_):
        self.calls.append(verb)
        if verb == "restart":
            self.running = self.store.current
            if isinstance(error := self.scripts[self.running][0], BaseException):
                raise error

    def sleep(self, seconds):
        self.now += seconds

    def answer(self, method):
        if method == "robot.safeToRestart":
            return {"safe": self.now >= self.moving_for, "reason": "walking"}
        if method == "robot.reloadPolicies":
            self.calls.append("reload")
            self.running = self.sets.current
            self._state = self.scripts[self.running][0]
            return {"accepted": True}
        if method == "robot.health":
            script = self.scripts[self.running]
            self._state = script.pop(0) if len(script) > 1 else script[0]
        return check_report() | {"control_loop": {"ticks": next(self._ticks)}} | self._state


@pytest.fixture
def robot(machine, socket_path, monkeypatch):
    robot = Robot(machine.store(Kind.RELEASE), machine.store(Kind.POLICIES))

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            for request in map(json.loads, self.rfile):
                result = robot.answer(request["method"])
                self.wfile.write(jsonrpc.encode(id=request["id"], result=result))

    clock = types.SimpleNamespace(monotonic=lambda: robot.now, sleep=robot.sleep)
    monkeypatch.setattr(health, "time", clock)
    service.displace_robotd(machine)
    robot.machine = structs.replace(machine, systemd=robot, socket=socket_path)
    with socketserver.UnixStreamServer(str(socket_path), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield robot
        server.shutdown()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (HEALTHY, [HEALTHY]),
        (HEALTHY, [*[LOADING] * 40, HEALTHY]),
        (HEALTHY, [HEALTHY, slow(44), HEALTHY]),
        (HEALTHY, [*[HEALTHY] * 30, slow(44), HEALTHY]),
        (without(23), [without(23)]),
        (LOST_STAND, [LOST_STAND]),
        (slow(31.5), [slow(32)]),
        (slow(31.5), [without(23)]),
    ],
)
def test_a_release_that_does_no_worse_is_kept_after_30_s(robot, bundles, before, after):
    robot.scripts = {"1.0.0": [before], "2.0.0": after}
    installer.install(robot.machine, bundles("2.0.0"))
    assert (robot.running, robot.store.previous, robot.store.fallback) == ("2.0.0", "1.0.0", None)
    assert robot.now >= 30


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (HEALTHY, [LOADING], "policies are not loaded"),
        (HEALTHY, [*[HEALTHY] * 29, slow(12)], "12 Hz"),
        (HEALTHY, [HEALTHY, slow(12)] * 20, "12 Hz"),
        (HEALTHY, [HEALTHY, RESTARTED], "died"),
        (HEALTHY, [LOST_STAND], "slot stand no longer loads: opset 9"),
        (HEALTHY, [without(23)], "newly degraded"),
        (without(23), [without(23, 24)], "newly degraded"),
        (without(23), [without(23) | LOST_STAND], "slot stand"),
        (slow(31), [LOADING], "not loaded"),
        (HEALTHY, [SystemdRefused("no start", expected="", found="", fix="")], "no start"),
        (HEALTHY, [KeyboardInterrupt()], "interrupted"),
    ],
)
def test_a_release_that_does_worse_is_rolled_back(robot, root, bundles, before, after, reason):
    robot.scripts = {"1.0.0": [before], "2.0.0": after}
    with pytest.raises(RolledBack, match=reason) as failure:
        installer.install(robot.machine, bundles("2.0.0"))
    assert "1.0.0 is running again" in failure.value.fix
    assert (robot.running, robot.store.current, robot.store.fallback) == ("1.0.0", "1.0.0", None)
    for unit in (root / "etc/systemd/system").glob("duckboard*.service"):
        assert unit.read_text().endswith("# 1.0.0\n")
    last = read_history(robot.machine.root)[-1]
    assert last.event == "rolled_back"
    assert reason in last.reason


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        ([HEALTHY | {"change_error": "walk is synthetic"}], "the reload failed: walk is synthetic"),
        ([*[HEALTHY] * 10, slow(12)], "12 Hz"),
    ],
)
def test_a_policy_set_that_does_worse_is_rolled_back_with_no_restart(robot, after, reason):
    robot.scripts |= {STOCK: [HEALTHY], "2": after}
    robot.sets.folders.mkdir()
    with pytest.raises(RolledBack, match=reason), activation.exclusively(robot.machine):
        activation.activate(robot.machine, robot.sets, "2", "a test")
    assert (robot.running, robot.calls) == (STOCK, ["reload", "reload"])
    assert (robot.sets.current, robot.sets.fallback) == (None, None)


def test_a_release_and_a_change_of_daemon_sit_the_robot_first(robot, bundles, monkeypatch):
    for module in (activation, service):
        monkeypatch.setattr(module, "prepare_for_restart", lambda _: robot.calls.append("sit"))
    robot.scripts["2.0.0"] = [HEALTHY]
    installer.install(robot.machine, bundles("2.0.0"))
    service.hand_back(robot.machine)
    service.take_over(robot.machine)
    steps = [call for call in robot.calls if call in ("sit", "restart", "stop")]
    assert steps == ["sit", "restart", "sit", "stop", "sit", "stop"]


def test_an_update_waits_for_a_walking_robot(robot, bundles):
    robot.moving_for, robot.scripts["2.0.0"] = 59, [HEALTHY]
    installer.install(robot.machine, bundles("2.0.0"))
    assert (robot.running, robot.now) == ("2.0.0", 59 + 30)


def test_after_60_s_of_walking_an_update_gives_up(robot, bundles):
    robot.moving_for = 61
    with pytest.raises(NotSafe, match="walking"):
        installer.install(robot.machine, bundles("2.0.0"))
    assert (robot.store.current, robot.calls, robot.now) == ("1.0.0", [], 60)


def test_a_killed_update_is_settled_once(robot, bundles):
    robot.scripts["2.0.0"] = [SystemExit()]
    with pytest.raises(SystemExit):
        installer.install(robot.machine, bundles("2.0.0"))
    assert (robot.store.current, robot.store.fallback) == ("2.0.0", "1.0.0")
    assert len(activation.settle(robot.machine)) == 1
    assert (robot.running, robot.store.current) == ("1.0.0", "1.0.0")
    assert activation.settle(robot.machine) == []


def test_a_take_over_whose_agent_stays_unhealthy_is_undone(robot):
    service.hand_back(robot.machine)
    robot.scripts["1.0.0"] = [LOADING]
    with pytest.raises(RolledBack, match="take-over was undone"):
        service.take_over(robot.machine)
    assert not robot.machine.units.is_enabled(AGENT)
    assert not robot.machine.units.robotd_is_masked
    assert robot.calls[-2:] == ["stop", "start"]

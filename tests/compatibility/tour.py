"""One visit to each --json document, exit code and socket method of the release.

It uses only the command line and a bare socket, so the same tour runs on any release.
"""

import contextlib
import itertools
import json
import shutil
import socket
import subprocess

from duckboard.policy.practice import write_practice
from tests.compatibility.promises import FIRST, pinned_robot, shape_of
from tests.support.agent import ANY_SPEED, TIMEOUT_S
from tests.support.policy_sets import write_set
from tests.support.releases import stand_in_bundle, stock_root
from tests.support.waiting import wait_for

_BRANCHED_ON = ("schema_version", "ok", "outcome", "changed", "accepted", "healthy", "safe")


class Visitor:
    """Runs commands and calls methods, and keeps the shape of each answer in `seen`."""

    def __init__(self, command, folder, socket_path):
        self.command, self.folder, self.socket_path = command, folder, socket_path
        self.seen, self._ids = {}, itertools.count(1)

    def run(self, words, *more, judged=True):
        """`words` name the step. Where the host decides the verdict, it is not `judged`."""
        done = subprocess.run(
            [*self.command, *words.split(), *more, "--json"],
            cwd=self.folder,
            input="",
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        document = json.loads(done.stdout or "{}")
        self._keep(f"duckboard {words}", document, judged, exit_code=done.returncode)
        return document

    def run_live(self, words, **options):
        return self.run(words, "--socket", self.socket_path, **options)

    def call(self, method, **params):
        answer = self._exchange(method, params)
        self._keep(f"{method} {' '.join(params)}".strip(), answer, judged=True)
        return answer.get("result")

    def peek(self, method):
        return self._exchange(method, {})["result"]

    def state(self):
        with self._connection() as stream:
            self._send(stream, "robot.subscribe", {})
            for step in ("robot.subscribe", "robot.state"):
                self._keep(step, json.loads(stream.readline()), judged=True)

    def until(self, condition):
        wait_for(condition, TIMEOUT_S)

    def settle(self):
        self.until(lambda: not self.peek("robot.policies")["pending"])

    def until_driving(self):
        self.until(lambda: self.peek("duckboard.status")["policy"] == "walk")

    @contextlib.contextmanager
    def agent(self, *options, body="fake"):
        words = ["agent", f"--body={body}", f"--socket={self.socket_path}", *options]
        with subprocess.Popen([*self.command, *words], cwd=self.folder) as process:
            try:
                self.until(lambda: process.poll() is not None or self._answers())
                self.settle()
                yield
                process.terminate()
                process.wait(TIMEOUT_S)
            finally:
                process.kill()

    def _answers(self):
        with contextlib.suppress(OSError):
            return self.peek("robot.health")

    @contextlib.contextmanager
    def _connection(self):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT_S)
            connection.connect(str(self.socket_path))
            with connection.makefile("rw") as stream:
                yield stream

    def _exchange(self, method, params):
        with self._connection() as stream:
            self._send(stream, method, params)
            return json.loads(stream.readline())

    def _send(self, stream, method, params):
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        print(json.dumps(request), file=stream, flush=True)

    def _keep(self, step, document, judged, **values):
        body = document.get("result", document)
        values |= {key: body[key] for key in _BRANCHED_ON if key in body}
        if fault := body.get("error") or body.get("fault"):
            values |= {key: fault[key] for key in ("code", "blame") if key in fault}
        self.seen[step] = {"values": values if judged else {}, "shape": shape_of(document)}


def tour(command, folder, socket_path):
    visitor = Visitor(command, folder, socket_path)
    write_set(folder / "set")
    shutil.copytree(pinned_robot(FIRST), folder / "stored", symlinks=True)
    shutil.copy(next(folder.glob("stored/**/store/*/lstm.onnx")), folder)
    shutil.copy(next(folder.glob("stored/**/000002-*.npz")), folder / "lstm.npz")
    (folder / "text.onnx").write_text("not a model")
    (folder / "robotd.toml").write_text(ANY_SPEED)
    _files(visitor)
    _trial(visitor)
    _releases(visitor)
    with visitor.agent("--config=robotd.toml", f"--policy-dir={folder}/set", "--state-dir=state"):
        visitor.until(lambda: visitor.peek("robot.health")["control_loop"].get("achieved_hz"))
        _idle_robot(visitor)
        _policies(visitor)
        _history(visitor)
        _motion(visitor)
    return visitor.seen


def _files(visitor):
    visitor.run("check --run lstm.onnx text.onnx")
    visitor.run("check --config robotd.toml --policy-dir set")
    visitor.run("check --config robotd.toml --policy-dir nowhere")
    visitor.run("check --no-such-flag")
    visitor.run("rehearse lstm.onnx lstm.npz")
    visitor.run("export lstm.npz")
    visitor.run("export text.onnx")
    visitor.run("status --socket nowhere.sock")


def _trial(visitor):
    """What lies below the keys that the manual names depends on how the runs went."""
    write_practice(visitor.folder / "practice.onnx")
    step = "trial practice.onnx --config robotd.toml --policy-dir nowhere"
    visitor.run(step)
    shape = visitor.seen[f"duckboard {step}"]["shape"]
    for path in [path for path in shape if "[]" in path.removeprefix(".policies[]")]:
        del shape[path]


def _releases(visitor):
    keys = "var/lib/robot/duckboard/trusted_keys"  # with none, the installer now stops
    shutil.copytree(pinned_robot(FIRST) / keys, stock_root(visitor.folder / "root") / keys)
    for version in ("1.0.0", "2.0.0"):
        stand_in_bundle(visitor.folder, version).rename(visitor.folder / version)
    visitor.run("service install 1.0.0 --root root --take-over")
    visitor.run("service install 2.0.0 --root root")
    visitor.run("release rollback --root root")
    visitor.run("release install text.onnx --root root")
    visitor.run("release settle --root root")
    visitor.run("release list --root stored")
    visitor.run("service hand-back --root root")
    visitor.run("service uninstall --root root")


def _idle_robot(visitor):
    visitor.call("hello", api_version=41, client="tour")
    for name in ("health", "safeToRestart", "modelApi", "remoteSessionActive", "mode", "policies"):
        visitor.call(f"robot.{name}")
    visitor.call("duckboard.status")
    visitor.call("no.such.method")
    visitor.call("robot.move", sideways=1)
    visitor.call("robot.do", skill="kick_left")
    visitor.run_live("status")
    visitor.run_live("bench --steps 2 --slot walk", judged=False)
    visitor.run_live("doctor", judged=False)
    visitor.run_live("report --out report.tar.gz")


def _policies(visitor):
    model = str(visitor.folder / "lstm.onnx")
    visitor.run_live("load walk lstm.onnx")
    visitor.run_live("load walk text.onnx")
    visitor.run_live("reset walk")
    visitor.call("robot.loadPolicy", path=str(visitor.folder / "text.onnx"), slot="walk")
    visitor.call("robot.loadPolicy", slot="walk", path=model)
    visitor.settle()
    skill = {"duration": 1.0, "command": [0, 0, 0], "unwind": [0, 0, 0], "unwind_s": 0.0}
    tuning = {"chain": False, "action_scale": 1.0, "gain_ratio": 1.0, "overridden": True}
    visitor.call("robot.setSkill", name="wave", path=model, **skill, **tuning)
    visitor.settle()
    visitor.call("robot.skills")
    visitor.call("robot.removeSkill", name="wave")
    visitor.call("robot.reloadPolicies")
    visitor.call("robot.setMode", mode="walk")
    visitor.settle()


def _history(visitor):
    visitor.run_live("load walk lstm.onnx --action-scale 0.5 --no-trial")
    visitor.run_live("history walk")
    visitor.call("duckboard.history")
    visitor.run_live("undo walk")
    visitor.run_live("skill add bow lstm.onnx --duration 2")
    visitor.run_live("skill list")
    visitor.run_live("skill remove bow")
    visitor.run_live("reload")
    for method, params in {
        "duckboard.load": {"slot": "stand", "path": str(visitor.folder / "lstm.onnx"), "gain": 150},
        "duckboard.undo": {"slot": "stand"},
        "duckboard.reload": {},
    }.items():
        number = visitor.call(method, **params)["change"]
        visitor.until(lambda n=number: visitor.call("duckboard.change", change=n)["ended"])
    visitor.call("robot.model")
    visitor.call("pad.bind", button="a", skill="roulade")
    visitor.call("pad.bindings")
    visitor.call("robot.vetbookNote", text="a new knee")
    visitor.call("robot.vetbookTally", tallies={"kicks": 1})
    visitor.call("robot.vetbook")
    visitor.run_live("vetbook")
    visitor.call("robot.sound")


def _motion(visitor):
    visitor.call("robot.init")
    visitor.call("robot.enable", on=True, toggle=False)
    visitor.run_live("enable")
    visitor.until_driving()
    visitor.call("robot.move", vx=0.1, vy=0.0, vyaw=0.0)
    visitor.call("robot.stop")
    visitor.call("robot.head", neck_pitch=0.0, head_pitch=0.1, head_yaw=0.0, head_roll=0.0)
    visitor.call("robot.look", x=1.0, y=0.0, z=0.0, neck_pitch=0.0)
    visitor.call("robot.pose", z=0.0, roll=0.0, pitch=0.0, active=False)
    visitor.call("robot.mouth", open=0.5)
    visitor.state()
    visitor.call("duckboard.record")
    visitor.run_live("monitor --count 1")
    visitor.run_live("record")
    visitor.run_live("do kick_left")
    visitor.run_live("disable")
    visitor.run_live("relax --yes")
    visitor.call("robot.relax")
    visitor.run_live("rest")
    visitor.call("robot.rebootMotors", ids=[23])

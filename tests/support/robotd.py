"""A stand-in for the stock robotd: only its methods, and only its fields."""

import contextlib
import json
import socket
import socketserver
import threading
import time

from duckboard import paths, robot
from duckboard.config.settings import SLOTS
from duckboard.protocol import jsonrpc
from tests.support.policy_sets import DEFAULT_FILES

SKILLS = ["kick_left", "kick_right", "roulade"]


class Robotd(socketserver.ThreadingUnixStreamServer):
    """A healthy duck that walks. Change its answers in place; `calls` lists what it was asked."""

    daemon_threads = True

    def __init__(self, socket_path, policy_dir):
        super().__init__(str(socket_path), _Connection)
        socket_path.chmod(0o660)
        self.socket_path, self.calls = socket_path, []
        self.started, self.stopped = time.monotonic(), threading.Event()
        self.hello = {
            "api_version": jsonrpc.API_VERSION,
            "daemon_version": "0.9.0",
            "revision": None,
        }
        self.refusal = None
        self.safe = {"safe": True}
        self.health = {
            "healthy": True,
            "battery": {"volts": 7.8, "percent": 75.0},
            "motors": {"hottest": "left_knee", "max_c": 41.0, "mean_c": 35.5},
            "cpu_temp_c": 52.0,
            "cpu_throttle": {"level": 0, "max_level": 6, "khz": 1_800_000, "max_khz": 1_800_000},
            "control_loop": {
                "target_hz": 50.0,
                "achieved_hz": 50.0,
                "ticks": 30_000,
                "missed": 2,
                "last_tick_age_ms": 7,
            },
            "bus": {"consecutive_errors": 0, "startup_failures": 0},
            "imu": {"ready": True, "stale_blocks": 3, "consecutive_stale_blocks": 0},
        }
        self.policies = {
            "mode": "walk",
            "enabled": True,
            "slots": [_slot(slot, policy_dir) for slot in SLOTS],
            "skills": list(SKILLS),
            "homed": True,
            "sitting": False,
        }
        self.state = {
            "move": {"requested": [0.2, 0.0, 0.0], "applied": [0.2, 0.0, 0.0]},
            "head": [0.0] * 4,
            "policy": "walk",
            "safety": {"fallen": False, "limp": False, "gravity": [0.0, 0.0, -1.0], "gain": 200},
            "loop": {"hz": 50.0, "missed": 2},
            "joints": list(robot.HOME_POSE),
            "targets": list(robot.HOME_POSE),
        }
        """None sends no frames, as while robotd waits for its servos."""

    def load_policy(self, slot, path):
        self.calls.append("robot.loadPolicy")
        if self.refusal:
            return {"accepted": False, "reason": self.refusal}
        self.policies["slots"][SLOTS.index(slot)] |= {"path": path, "overridden": True}
        return {"accepted": True}

    def answer(self, method):
        self.calls.append(method)
        files = {slot: DEFAULT_FILES[slot] for slot in ("walk", "sitstand", "ground_pick")}
        results = {
            "hello": self.hello,
            "robot.health": self.health,
            "robot.policies": self.policies,
            "robot.safeToRestart": self.safe,
            "robot.modelApi": {"model_api": jsonrpc.MODEL_API},
            "robot.mode": {"mode": self.policies["mode"]},
            "robot.subscribe": {"accepted": True, **files, "skills": SKILLS},
        }
        if method in results:
            return {"result": results[method]}
        return {"error": {"code": jsonrpc.UNKNOWN_METHOD, "message": f"unknown method {method}"}}


def _slot(slot, policy_dir):
    path = str(policy_dir / DEFAULT_FILES[slot]) if slot in DEFAULT_FILES else None
    origin = "official" if path else None
    return {"slot": slot, "path": path, "origin": origin, "overridden": False, "error": None}


class _Connection(socketserver.StreamRequestHandler):
    def handle(self):
        self._writing = threading.Lock()
        with contextlib.suppress(ConnectionError):
            for request in map(json.loads, filter(bytes.strip, self.rfile)):
                if request["method"] == "robot.loadPolicy":
                    answer = {"result": self.server.load_policy(**request["params"])}
                else:
                    answer = self.server.answer(request["method"])
                if "id" in request:
                    self._send(id=request["id"], **answer)
                if request["method"] == "robot.subscribe":
                    hz = min((request.get("params") or {}).get("hz") or 50, 50)
                    threading.Thread(target=self._stream, args=[hz], daemon=True).start()

    def _stream(self, hz):
        with contextlib.suppress(OSError):
            while not self.server.stopped.wait(1 / hz):
                if state := self.server.state:
                    clocks = {
                        "t": time.monotonic() - self.server.started,
                        "t_ns": time.monotonic_ns(),
                    }
                    self._send(method="robot.state", params={**clocks, **state})
            self.connection.shutdown(socket.SHUT_RDWR)

    def _send(self, **members):
        with self._writing:
            self.wfile.write(jsonrpc.encode(**members))


@contextlib.contextmanager
def stock_robotd(socket_path, policy_dir=paths.STOCK_POLICY_DIR):
    with Robotd(socket_path, policy_dir) as robotd:
        threading.Thread(target=robotd.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield robotd
        finally:
            robotd.stopped.set()
            robotd.shutdown()
            socket_path.unlink(missing_ok=True)

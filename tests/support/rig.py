"""The whole agent in this process, with no threads or socket, ticked by hand on a fake clock."""

import asyncio
import atexit
import functools
import inspect
import json
import math

from duckboard.agent.daemon import Agent, Options
from duckboard.agent.rpc.routes import Connection
from duckboard.agent.rpc.states import state
from duckboard.bodies.fake import FakeBody
from duckboard.config.layers import read_config
from tests.support.gate import CachingGate
from tests.support.policy_sets import mark_as_taken_over, write_set


@functools.cache
def shared_gate():
    gate = CachingGate(timeout_s=60)
    atexit.register(gate.close)
    return gate


class Rig:
    def __init__(self, folder, config="", *, body=None, allow_joint_order=False, layered=False):
        """`config` is robotd.toml's text; None keeps the file. `folder/set` is filled if absent.

        What a given config names has driven this robot before, so it starts with no trial.
        """
        self.folder, self.config = folder, folder / "robotd.toml"
        if not (folder / "set").exists():
            write_set(folder / "set")
        if config is not None:
            self.config.write_text(config)
            mark_as_taken_over(folder / "state")
        self.now = 1000.0
        self.body = body or FakeBody()
        file = None if layered else self.config
        options = Options(file, folder / "set", folder / "state", allow_joint_order)
        self.agent = Agent(read_config(file), self.body, shared_gate(), options, lambda: self.now)
        self.loop, self.controller = self.agent.loop, self.agent.loop.controller
        self._asked_body_at = -math.inf
        self.connection = Connection()
        self.start()

    def start(self):
        self.agent.changes.start()
        self.agent.changes.finish_start()
        self.tick()

    def _ticks(self, count, twist):
        for _ in range(count):
            self.now += 1 / self.loop.hz
            motors = self.loop.motors
            due = not motors.fault or self.now - self._asked_body_at >= motors.retry_s
            if not motors.linked and due:
                self._asked_body_at = self.now
                motors.reconnect()
            if twist:
                self.call("robot.move", **twist)
            self.loop.tick(self.now)
            yield self.loop.ring.count - 1

    def tick(self, count=1, **twist):
        """Each tick's `robot.state`. A twist is sent before each, as a client would."""
        return [state(self.loop, tick).to_json() for tick in self._ticks(count, twist)]

    def labels(self, count, **twist):
        """As `tick`, but several times quicker, since it builds no frames."""
        return [self.loop.ring.mark(tick).label for tick in self._ticks(count, twist)]

    def call(self, method, **params):
        """A change of policies has been offered to the tick by the time this returns."""
        route = self.agent.routes[method]
        result = route.call(route.parse(params), self.connection)
        if inspect.isawaitable(result):
            result = asyncio.run(result)
            self.agent.worker.submit(int).result()
        return json.loads(json.dumps(result.to_json(), allow_nan=False))

    def slots(self):
        return {slot["slot"]: slot for slot in self.call("robot.policies")["slots"]}

    def health(self):
        return self.call("robot.health")

    def enable(self):
        """Tick until the policy has made its first step."""
        answer = self.call("robot.enable", on=True)
        for _ in range(50):  # an IMU on the bus takes half a second
            if answer.get("code") == "imu.not_ready":
                self.labels(1)
                answer = self.call("robot.enable", on=True)
        assert answer["accepted"], answer
        for _ in range(500):
            if self.labels(1)[0] not in ("held", "homing"):
                return
        why = self.controller.phase, self.loop.motors.last_error, self.health()
        raise AssertionError(f"the policy never drove: {why}")

    @property
    def observation(self):
        return self.controller.frame.observation.tolist()

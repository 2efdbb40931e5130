"""Runs in the emulated bundle: the real loop on the fake body, with marks for the QEMU plugin.

After each tick come four marks, which enclose nothing, a bare `session.run` on that tick's
observation, uncounted chores, and then the next tick.
"""

import functools
import sys
from os import getppid as mark
from pathlib import Path
from types import SimpleNamespace

from duckboard.agent.daemon import Agent, Options
from duckboard.bodies.fake import FakeBody, SlowFakeBody
from duckboard.config.layers import read_config
from duckboard.policy.gate import Gate
from duckboard.policy.runtime import import_runtime, session_options

_WARM_TICKS = 200  # the home ramp, and the interpreter's specialising


class _Body(SlowFakeBody):
    """It moves between ticks, since a robot's servos cost its board nothing."""

    read = FakeBody.read


def main(folder: Path, ticks: int) -> None:
    time, config = SimpleNamespace(now=0.0), folder / "robotd.toml"
    clock = functools.partial(getattr, time, "now")  # in C, as time.monotonic is
    body = _Body()
    with Gate(timeout_s=120) as gate:
        agent = Agent(read_config(config), body, gate, Options(config, folder, folder), clock)
        agent.changes.start()
    loop = agent.loop
    walk = import_runtime().InferenceSession(folder / "walk.onnx", session_options())

    def call(method: str, **params: object) -> None:
        route = agent.routes[method]
        route.handler(route.parse(params))

    def between_ticks(sleep_s: float) -> None:
        mark()
        mark()
        walk.run(None, feed)
        mark()
        time.now += sleep_s
        body.move()
        count = loop.ring.count
        feed["obs"][0] = loop.controller.frame.observation
        # As from a gamepad: a twist that never rests, so that its smoothing is always counted.
        call("robot.move", vx=0.2 + 0.001 * (count % 100))
        if count == 1:
            call("robot.enable", on=True)
        if count > _WARM_TICKS and loop.ring.mark(count - 1).label != "walk":
            sys.exit(f"expected a walking robot, found {loop.ring.mark(count - 1).label}")
        loop.stopping = count > _WARM_TICKS + ticks
        mark()

    feed = {"obs": loop.controller.frame.observation.astype("float32")[None]}
    loop.motors.reconnect()
    loop.run(between_ticks)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))

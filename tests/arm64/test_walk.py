"""The main job: the ARM64 bundle's agent walks the simulated duck, driven through its socket."""

import contextlib
import json
import socket
import sys
import threading

from tests.support.agent import running_agent
from tests.support.commands import CHECKOUT
from tests.support.policy_sets import only_walk
from tests.support.simulator import simulator
from tools.bundle.build import cached_bundle

TICKS = 500
TICK_S = 0.02


class Tap:
    """Relays the agent's link to the simulator, to note where the duck is after each tick."""

    def __init__(self, simulator_port):
        self.track = {}  # by the number of ticks since the duck was let go
        self._simulator = ("127.0.0.1", simulator_port)
        self._server = socket.create_server(("127.0.0.1", 0))
        self.body = f"sim:127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                agent, _ = self._server.accept()
                with contextlib.suppress(ConnectionError), agent:
                    self._relay(agent)

    def _relay(self, agent):
        with socket.create_connection(self._simulator) as duck, duck.makefile("rb") as replies:
            for request in agent.makefile("rb"):
                duck.sendall(request)
                reply = replies.readline()
                if "trunk" in (state := json.loads(reply)):
                    self.track[round(state["sim_time"] / TICK_S)] = state
                agent.sendall(reply)


def test_the_emulated_agent_walks_the_duck_1_3_m_in_500_ticks(shared, tmp_path):
    config = only_walk(shared / "trained/walk.onnx")
    emulate = (sys.executable, "-m", "tools", "emulate", cached_bundle("arm64"), "--")

    with (
        simulator(shared) as duck,
        contextlib.closing(Tap(duck.port)) as tap,
        running_agent(
            tmp_path, config, body=tap.body, command=emulate, env={"PYTHONPATH": str(CHECKOUT)}
        ) as agent,
    ):

        def keep_walking():
            agent.ask("robot.move", vx=0.3)  # again and again, or the deadman stops the duck
            return max(tap.track.copy(), default=0) >= TICKS

        agent.wait_for(lambda: agent.call("robot.health")["healthy"])
        agent.ask("robot.enable", on=True)
        agent.wait_for(keep_walking)
        assert agent.stop() == 0, "SIGTERM reaches the agent through `emulate`"

    start, end = tap.track[0], tap.track[max(tick for tick in tap.track if tick <= TICKS)]
    distance = end["trunk"][0] - start["trunk"][0]
    print(f"{distance:.3f} m in {end['sim_time'] / TICK_S:.0f} ticks, {end['falls']} falls")
    assert end["falls"] == 0
    assert distance > 1.3

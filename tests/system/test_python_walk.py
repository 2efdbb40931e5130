"""The first example of docs/python.md walks a duck that shares no code with duckboard."""

import json
import re
import socket
import subprocess
import sys

from tests.support.agent import running_agent
from tests.support.commands import CHECKOUT
from tests.support.policy_sets import only_walk


def test_the_example_walks_todays_duck_more_than_a_metre_in_500_ticks(tmp_path, shared):
    script = re.search(r"(?s)```python\n(.*?)```", (CHECKOUT / "docs/python.md").read_text())[1]
    options = ["--lockstep", "--port=0", "--body=today", "--hand=once"]
    command = [sys.executable, shared / "sim/body_server.py", *options]
    # On a busy machine the script can fall behind by more than the usual half second.
    config = only_walk(shared / "today/walk.onnx") + "[safety]\ndeadman_ms = 10000\n"
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            port = int(server.stdout.readline())
            with running_agent(tmp_path, config, body=f"sim:127.0.0.1:{port}") as agent:
                agent.wait_for(lambda: agent.call("robot.health")["healthy"])
                exec(script.replace("/run/robotd.sock", str(agent.socket)), {})
                with socket.create_connection(("127.0.0.1", port)) as link:
                    link.sendall(b'{"op":"read"}\n')
                    duck = json.loads(link.makefile().readline())
        finally:
            server.kill()
    print(duck["trunk"])
    assert (duck["trunk"][0] > 1, duck["falls"]) == (True, 0)

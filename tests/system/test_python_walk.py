"""The first example of docs/python.md walks a duck that shares no code with duckboard."""

import re

from tests.support.agent import running_agent
from tests.support.commands import CHECKOUT
from tests.support.policy_sets import only_walk
from tests.support.simulator import simulator


def test_the_example_walks_the_duck_more_than_a_metre_in_500_ticks(tmp_path, shared):
    script = re.search(r"(?s)```python\n(.*?)```", (CHECKOUT / "docs/python.md").read_text())[1]
    # On a busy machine the script can fall behind by more than the usual half second.
    config = only_walk(shared / "trained/walk.onnx") + "[safety]\ndeadman_ms = 10000\n"
    with simulator(shared) as world, running_agent(tmp_path, config, body=world.body) as agent:
        agent.wait_for(lambda: agent.call("robot.health")["healthy"])
        exec(script.replace("/run/robotd.sock", str(agent.socket)), {})
        duck = world.read()
    print(duck["trunk"])
    assert (duck["trunk"][0] > 1, duck["falls"]) == (True, 0)

import os
import socket
from collections import Counter

import psutil
import pytest

from duckboard.policy.synthetic import write_synthetic
from duckboard.protocol import jsonrpc
from tests.support.agent import running_agent
from tests.support.commands import DUCKBOARD


def policies(process):
    threads = [thread.id for thread in process.threads()]
    return Counter(os.sched_getscheduler(tid) & ~os.SCHED_RESET_ON_FORK for tid in threads)


@pytest.mark.slow
def test_threads_that_share_the_interpreter_are_real_time_except_under_a_flood(tmp_path):
    with running_agent(tmp_path) as agent, socket.socket(socket.AF_UNIX) as flood:
        if not agent.call("duckboard.status")["realtime"]:
            pytest.skip("this user is granted no real-time priority")
        process = psutil.Process(agent.process.pid)
        agent.wait_for(lambda: policies(process).keys() == {os.SCHED_FIFO, os.SCHED_RR})

        process.children()[0].kill()
        unknown = write_synthetic(tmp_path / "unknown.onnx", seed=1)
        agent.ask("robot.loadPolicy", slot="kick_left", path=str(unknown))
        agent.settle()
        assert policies(process.children()[0]).keys() == {os.SCHED_OTHER}

        def flooded():
            flood.sendall(jsonrpc.encode(method="robot.move", params={"vx": 0}) * 20_000)
            return policies(process).keys() == {os.SCHED_FIFO, os.SCHED_OTHER}

        flood.connect(str(agent.socket))
        agent.wait_for(flooded)
        assert policies(process)[os.SCHED_FIFO] == 1
        agent.wait_for(lambda: policies(process).keys() == {os.SCHED_FIFO, os.SCHED_RR})


@pytest.mark.slow
def test_without_the_right_to_it_the_agent_warns_and_runs(tmp_path):
    dropped = ["setpriv", "--bounding-set=-sys_nice"] * (os.geteuid() == 0)
    command = ["prlimit", "--rtprio=0", *dropped, *DUCKBOARD]
    with running_agent(tmp_path, command=command) as agent:
        agent.enable()
        assert agent.call("duckboard.status")["realtime"] is False
        assert policies(psutil.Process(agent.process.pid)).keys() == {os.SCHED_OTHER}
        assert "no real-time priority" in agent.log()

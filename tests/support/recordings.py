"""Real recordings: the agent's own tick, ring and recorder, on a fake clock."""

import contextlib
import json
import math
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from duckboard.bodies.choose import make_body
from duckboard.cli.main import main
from duckboard.recording.file import list_recordings
from tests.support.policy_sets import only_walk
from tests.support.rig import Rig, shared_gate
from tests.support.simulator import simulator

# With its guards as they are, the duck cannot be told to run faster than it can.
MAY_FALL = "[duckboard.guards]\nrunaway_ms = 60000\n"


def run(*args):
    """A command in this process, on the gate that is already warm."""
    gate = shared_gate()
    with mock.patch("duckboard.policy.gate.Gate", return_value=contextlib.nullcontext(gate)):
        return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


def rehearse(*args):
    return json.loads(run("rehearse", "--json", *args).stdout)


def record(rig):
    return Path(rig.call("duckboard.record")["path"])


def sway(rig, ticks, **twist):
    """Tick with a gyro that keeps changing, so that no two observations are alike."""
    for _ in range(ticks):
        rig.body.sample.gyro[:] = math.sin(3 * rig.now), math.cos(7 * rig.now), 0.1
        rig.labels(1, **twist)


def _await_the_recorder(rig):
    rig.agent.recorder._worker.submit(int).result()


def saved(rig):
    """The recordings, once the recorder has written all that it has begun."""
    _await_the_recorder(rig)
    return list_recordings(rig.folder / "state/recordings")


def watch(rig, ticks, **twist):
    for _ in range(ticks):
        rig.labels(1, **twist)
        rig.agent.recorder.watch()
        _await_the_recorder(rig)  # or the fake clock runs on before the ring is copied
    return saved(rig)


def simulated_fall(shared, folder, policy, walk_ticks=0):
    """The MuJoCo duck walks, then is knocked over. Returns the recording."""
    with simulator(shared) as duck:
        body = make_body(duck.body)
        with contextlib.closing(body):
            rig = Rig(folder, only_walk(policy) + MAY_FALL, body=body)
            rig.enable()
            watch(rig, walk_ticks, vx=0.3)
            duck.knock_over()
            for _ in range(100):
                if recordings := watch(rig, 10, vx=0.3):
                    break
        assert duck.read()["falls"] > 0
    return recordings[0]

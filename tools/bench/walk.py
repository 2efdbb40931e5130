"""A recording for `duckboard fit`: the agent's own, of half a minute on the twin."""

from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from duckboard.agent.daemon import Agent, Options
from duckboard.bodies.choose import make_body
from duckboard.config.layers import read_config
from duckboard.config.settings import SLOTS
from duckboard.control.phases import PhaseEvent
from duckboard.policy.gate import Gate
from duckboard.policy.practice import write_practice
from duckboard.recording.ring import KEPT_S
from duckboard.recording.walks import walked_s
from tools.bench.programs import BenchmarkFailed

_START_S = 3  # the home ramp
_TWIST = (0.2, 0.0, 0.0)


def record_walk(folder: Path) -> Path:
    """With the practice gait, since random weights would fall. `folder` must be a new one."""
    write_practice(folder / "velstand.onnx")
    others = "".join(f'{slot} = "none"\n' for slot in SLOTS if slot != "walk")
    (config := folder / "robotd.toml").write_text(f"[policy]\n{others}")
    time, options = SimpleNamespace(now=0.0), Options(config, folder, folder)
    with Gate() as gate:
        agent = Agent(read_config(config), make_body("twin"), gate, options, lambda: time.now)
        agent.changes.start()
    with closing(agent):
        loop, commands = agent.loop, agent.loop.controller.commands
        loop.motors.reconnect()
        commands.order(PhaseEvent.ENABLE)
        for _ in range((_START_S + KEPT_S) * loop.hz):
            time.now += 1 / loop.hz
            commands.set_twist(_TWIST, time.now)
            loop.tick(time.now)
        if (seconds := walked_s(loop.ring.snapshot({}))) < KEPT_S / 2:
            raise BenchmarkFailed(f"a walk of {KEPT_S} s on the twin", f"{seconds:.1f} s")
        return agent.recorder.save("requested").result()

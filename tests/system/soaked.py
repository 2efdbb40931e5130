"""An agent with a disk and a wall clock of its own, and the faults that any body can meet."""

import contextlib
import hashlib
import itertools
import os
import socket
import struct
import time
from pathlib import Path

import psutil
import pytest

from duckboard.files import MIB
from duckboard.model.protobuf import encode
from duckboard.protocol import jsonrpc
from duckboard.recording.file import load_recording
from tests.support.agent import ANY_SPEED, running_agent
from tests.support.commands import DUCKBOARD
from tools.host.programs import require, run

# A disk of its own, which only the agent sees, so that it can really be filled.
ON_A_SMALL_DISK = """mount -t tmpfs -o size=48m disk "$0" && mkdir "$0/state" &&
cp "$0.toml" "$0/robotd.toml" && exec "$@" """


@contextlib.contextmanager
def kept_full(disk):
    """The agent deletes old copies and recordings meanwhile. An open file keeps its blocks."""
    with contextlib.ExitStack() as held:
        filler = held.enter_context((disk / "filler").open("wb", buffering=0))
        held.callback((disk / "filler").unlink)

        def fill():
            with pytest.raises(OSError, match="No space left"):
                filler.writelines(itertools.repeat(bytes(MIB)))

        fill()
        for folder, _, names in os.walk(disk):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    held.enter_context(Path(folder, name).open("rb"))
        fill()
        yield


class Soaked:
    """One agent, and the faults that do not depend on its body."""

    def __init__(self, agent, chance, networks):
        self.agent, self.chance, self.networks = agent, chance, networks
        self._loads = itertools.count()
        self.folder = agent.config.parent
        self.process = psutil.Process(agent.process.pid)
        self.disk = Path(f"/proc/{agent.process.pid}/root{self.folder}/disk")

    def expect(self, verdict, words=""):
        def told():
            health = self.agent.call("robot.health")
            word = "degraded" if health.get("degraded") else "unhealthy"
            return verdict == ("healthy" if health["healthy"] else word) and (
                words in health.get("reason", "")
            )

        self.agent.wait_for(told)

    def walk(self):
        """Healthy, and true to it: the policy drives."""

        def walking():
            self.agent.call("robot.enable", on=True)
            self.agent.notify("robot.move", vx=0.2)
            return self.agent.label() == "walk"

        self.expect("healthy")
        self.agent.wait_for(walking)

    def load(self, slot="kick_left"):
        path = self.folder / "new.onnx"
        # A doc_string of its own makes the bytes unknown, so that the gate's helper has to run.
        content = self.chance.choice(self.networks) + encode((6, str(next(self._loads))))
        path.write_bytes(content)
        self.agent.ask("robot.loadPolicy", slot=slot, path=str(path))
        assert self.agent.settle()[slot]["digest"] == hashlib.sha256(content).hexdigest()

    def load_and_drop(self):
        """The agent hands freed memory back when it drops a network. Until then, some MiB stay."""
        self.load()
        self.agent.ask("robot.loadPolicy", slot="kick_left", path=None)
        self.agent.settle()

    def killed_helper(self):
        for helper in self.process.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                helper.kill()
        self.load()

    def full_disk(self):
        config = self.disk / "robotd.toml"
        before = config.read_bytes()
        with kept_full(self.disk):
            for answer in (
                self.agent.call("robot.loadPolicy", slot="roulade", path="none"),
                self.agent.call("duckboard.record"),
            ):
                assert not answer["accepted"], answer
                assert "No space left" in answer["reason"]
            assert config.read_bytes() == before

    def file_replaced_during_a_load(self):
        path, (first, second) = self.folder / "moving.onnx", self.chance.sample(self.networks, 2)
        path.write_bytes(first)
        self.agent.notify("robot.loadPolicy", slot="kick_right", path=str(path))
        time.sleep(self.chance.uniform(0, 0.06))  # only to land on different steps of the load
        path.write_bytes(self.chance.choice([second, second[:5000]]))
        slot = self.agent.settle()["kick_right"]
        saved = str(path) in (self.disk / "robotd.toml").read_text()
        assert saved == (slot["path"] == str(path))
        if saved:
            assert slot["digest"] in [hashlib.sha256(one).hexdigest() for one in (first, second)]
        if slot["error"]:
            self.expect("degraded", "kick_right")
        self.agent.ask("robot.loadPolicy", slot="kick_right", path=None)
        self.agent.settle()

    def jumping_wall_clock(self):
        shift_s = self.chance.choice([-1, 1]) * self.chance.randrange(3600, 10**9)
        before = self.agent.call("duckboard.status")["uptime_s"]
        with (self.folder / "shift").open("r+b") as file:
            file.write(struct.pack("q", shift_s))
        name = Path(self.agent.call("duckboard.record")["path"]).name
        header = load_recording(self.disk / "state/recordings" / name).header
        assert abs(header["wall_time"] - time.time() - shift_s) < 1800
        assert 0 <= self.agent.call("duckboard.status")["uptime_s"] - before < 1800

    def vanishing_clients(self):
        lines = [
            jsonrpc.encode(id=1, method="robot.subscribe"),
            jsonrpc.encode(id=1, method="robot.health") * 300,
            jsonrpc.encode(id=1, method="robot.loadPolicy", params={"slot": "stand"}),
            b'{"jsonrpc": "2.0", "met',
            b"x" * 100_000,
        ]
        for _ in range(20):
            with socket.socket(socket.AF_UNIX) as link:
                link.connect(str(self.agent.socket))
                link.sendall(self.chance.choice(lines))
        self.agent.settle()

    def quick_faults(self):
        return [
            self.load,
            self.killed_helper,
            self.full_disk,
            self.file_replaced_during_a_load,
            self.jumping_wall_clock,
            self.vanishing_clients,
        ]

    def footprint(self):
        family = [self.process, *self.process.children(recursive=True)]
        try:
            return {
                "memory_mib": round(sum(one.memory_full_info().uss for one in family) / MIB, 1),
                "descriptors": sum(one.num_fds() for one in family),
                "threads": sum(one.num_threads() for one in family),
                "children": len(family) - 1,
            }
        except psutil.NoSuchProcess:
            return self.footprint()

    def fits_within(self, most):
        """With its helper, which ends when idle and would then hide a leak of its own size."""
        now = self.footprint()
        return now["children"] > 0 and all(now[key] <= most[key] for key in now)


@contextlib.contextmanager
def agent_to_soak(folder, config, body, program=DUCKBOARD):
    (folder / "disk").mkdir(parents=True)
    (folder / "disk.toml").write_text(config + ANY_SPEED)
    (folder / "shift").write_bytes(bytes(8))
    for name in ("robotd.toml", "state"):
        (folder / name).symlink_to(folder / "disk" / name)
    shim = folder / "wall_clock.so"
    run(require("gcc"), "-shared", "-fPIC", "-o", shim, Path(__file__).with_name("wall_clock.c"))
    command = ["unshare", "-Urm", "sh", "-c", ON_A_SMALL_DISK, folder / "disk", *program]
    env = {"LD_PRELOAD": str(shim), "WALL_CLOCK_SHIFT": str(folder / "shift")}
    with running_agent(folder, None, body=body, env=env, command=command) as agent:
        yield agent

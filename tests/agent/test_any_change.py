"""What holds after any changes in any order, with kills, power cuts, restarts and a full disk.

The agent, its files and its networks are real. The trial's process is not: a rule says what falls.
"""

import collections
import contextlib
import errno
import logging
import os
import random
import tomllib
from pathlib import Path

import pytest

from duckboard import state_file
from duckboard.agent.policies import opener
from duckboard.bodies.fake import FakeBody
from duckboard.config import editing
from duckboard.control.motions import MotionTable
from duckboard.control.phases import PhaseEvent, Trouble
from duckboard.errors import Notice
from duckboard.model.errors import ChangedPolicy
from duckboard.model.file import read_model
from duckboard.policy.gate import TaskDied
from duckboard.policy.synthetic import write_synthetic
from duckboard.slots import store
from duckboard.slots.history_file import history_file
from duckboard.trial.results import FELL, Judgement, Scorecard
from duckboard.trial.short import ShortTrial
from tests.support import rig as rig_module
from tests.support.changes import upkeep
from tests.support.policy_sets import DEFAULT_FILES
from tests.support.rig import Rig, shared_gate

DEPTH = int(os.environ.get("DUCKBOARD_PROPERTY_DEPTH", "1"))
STEPS = 60
SLOTS = "walk", "stand", "skill bow"
# The largest action scale at which each kind of policy stays up.
KINDS = {"sound": 2, "sound too": 2, "also sound": 2, "gentle": 0.5, "falls": 0}
FILES = "a.onnx", "b.onnx", "set/velstand.onnx", "set/roller.onnx"
UNUSED = "".join(f'{slot} = "none"\n' for slot in DEFAULT_FILES if slot != "walk")


class Twinlike(FakeBody):
    kind = "twin"


def scales(table):
    """By slot, the digest and the action scale that it drives with."""
    bow = table.skills.get("bow")
    motions = table.walk, table.stand, bow and bow.run
    return {each.role: (each.network.digest, each.scale) for each in motions if each}


@pytest.fixture(scope="module")
def policies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policies")
    return {
        kind: write_synthetic(folder / f"{seed}.onnx", seed=seed, marked=False)
        for seed, kind in enumerate(KINDS)
    }


class World:
    """A robot and its owner. It is also the gate, the disk, and the witness of what was proved."""

    idle_s, has_helper = 0, True

    def __init__(self, folder, policies, seed, monkeypatch):
        self.folder, self.policies, self.random = folder, policies, random.Random(seed)
        self.limits = {read_model(policies[kind]).digest: most for kind, most in KINDS.items()}
        self.verdicts, self.seen, self.log = {}, collections.Counter(), []
        self.tried, self.waived, self.withdrawn = set(), set(), set()
        self.full = self.kills_trials = self.edited = False
        self.writes_left = None
        monkeypatch.setattr(rig_module, "shared_gate", lambda: self)
        monkeypatch.setattr(opener, "release_memory", lambda: None)
        for module in editing, state_file, store:
            monkeypatch.setattr(module, "write_atomically", self.write)
        (folder / "set").mkdir()
        for name, kind in zip(FILES, ("sound too", "gentle", "sound", "also sound"), strict=True):
            (folder / name).write_bytes(policies[kind].read_bytes())
        (folder / "robotd.toml").write_text(f"[policy]\n{UNUSED}")
        self.rig = Rig(folder, None, body=Twinlike())
        # A robot's first default has nothing to be compared with.
        self.waived |= set(scales(self.rig.controller.motions).items())

    def runtime(self):
        return "any"

    def validate(self, path, *, run=False):
        key = path, path.read_bytes() if path.exists() else None
        if key not in self.verdicts:
            self.verdicts[key] = shared_gate().validate(path, run=run)
        return self.verdicts[key]

    def run(self, task, _report, **_options):
        if self.kills_trials:
            self.seen["killed"] += 1
            raise TaskDied("it was killed", expected="", found="", fix="")
        if not isinstance(task, ShortTrial):
            return ()
        lineup = task.lineup
        table = MotionTable(lineup.slots, 50, lineup.tunings)
        motion = getattr(table, lineup.role, None) or table.skills["bow"].run
        digest = read_model(lineup.policy.path).digest
        if digest != lineup.policy.digest:  # it was overwritten, and a full disk had kept no copy
            raise ChangedPolicy("has changed", expected="", found="", fix="")
        self.tried.add((lineup.role, (digest, motion.scale)))
        if motion.scale <= self.limits[digest]:
            return Scorecard(lineup.policy.path, digest, lineup.role, Judgement.PASSED)
        fell = (Notice(FELL, "it fell"),)
        return Scorecard(lineup.policy.path, digest, lineup.role, Judgement.FAILED, fell)

    def write(self, path, content):
        if self.full:
            raise OSError(errno.ENOSPC, "No space left on device")
        if self.writes_left is None or self.writes_left > 0:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        if self.writes_left:
            self.writes_left -= 1

    def pick(self, *choices):
        self.log[-1].append(choice := self.random.choice(choices))
        return choice

    def file(self):
        return str(self.folder / self.pick("a.onnx", "b.onnx"))

    def ask(self, method, slot=None, /, **params):
        """`slot` is the one for which a person chose a policy."""
        self.rig.call(method, **params)
        if now := scales(self.rig.controller.offered).get(slot):
            self.withdrawn.discard((slot, now))
            if params.get("trial") is False:
                self.waived.add((slot, now))

    def load(self):
        slot, scale = self.pick("walk", "stand"), self.pick(None, None, 0.3, 3.0)
        params = {
            "path": self.file(),
            "action_scale": scale,
            "trial": self.pick(*[True] * 3, False),
        }
        self.ask("duckboard.load", slot, slot=slot, **params)

    def reset(self):
        slot = self.pick("walk", "stand")
        self.ask("robot.loadPolicy", slot, slot=slot)

    def set_skill(self):
        params = {"path": self.file(), "action_scale": self.pick(0.3, 1.0, 3.0), "duration": 1}
        self.ask("robot.setSkill", "skill bow", name="bow", **params)

    def remove_skill(self):
        self.ask("robot.removeSkill", name="bow")

    def undo(self):
        self.ask("duckboard.undo", slot=self.pick("walk", "stand"))

    def reload(self):
        self.ask("duckboard.reload")

    def switch_modes(self):
        self.ask("robot.setMode", mode="roller")
        self.ask("robot.setMode", mode="walk")

    def overwrite(self):
        kind = self.pick(*KINDS)
        (self.folder / self.pick(*FILES[:3])).write_bytes(self.policies[kind].read_bytes())

    def edit_config(self):
        key = self.pick("action_scale", "standing_action_scale", "walk", "stand")
        value = self.file() if key in SLOTS else self.pick(0.4, 1.1, 3.0)
        with contextlib.suppress(editing.ConfigFault):
            editing.set_keys(self.rig.config, "policy", {key: value})
            self.edited = True

    def run_away(self):
        rig, slot = self.rig, self.pick(*SLOTS)
        if before := scales(rig.controller.offered).get(slot):
            rig.controller.trouble = Trouble(PhaseEvent.RUNAWAY, "it ran away", slot, before[0])
            upkeep(rig)
            rig.controller.trouble = None
            if scales(rig.controller.offered).get(slot) != before and self.writes_left is None:
                self.withdrawn.add((slot, before))
                self.seen["withdrawn", self.full] += 1

    def fill_or_free_the_disk(self):
        self.full = self.pick(True, False, False)

    def restart(self):
        self.rig.agent.close()
        self.writes_left, self.edited = None, False
        start = Rig.start
        Rig.start = lambda rig: rig.agent.changes.start()
        try:
            self.rig = Rig(self.folder, None, body=Twinlike())
        finally:
            Rig.start = start
        self.check_what_drives()
        self.rig.agent.changes.finish_start()

    def step(self):
        changes = [self.load] * 4 + [self.reset, self.set_skill, self.remove_skill, self.undo]
        changes += [self.reload, self.reload, self.switch_modes, self.run_away, self.run_away]
        others = [self.overwrite] * 3 + [self.edit_config, self.restart, self.fill_or_free_the_disk]
        action = self.random.choice(changes + 2 * others)
        self.log.append([action.__name__])
        mishap = self.pick(*[None] * 6, "kill", "power cut") if action in changes else None
        self.kills_trials = mishap == "kill"
        self.writes_left = self.pick(0, 1, 2, 3) if mishap == "power cut" else None
        withdrawn = set(self.withdrawn)
        action()
        if mishap == "power cut":
            self.withdrawn &= withdrawn
            self.restart()
        self.rig.now += 5
        for _ in range(2):
            upkeep(self.rig)
        self.check_what_drives()
        self.check_that_all_agree()

    def check_what_drives(self):
        self.rig.labels(1)
        table, manager = self.rig.controller.motions, self.rig.agent.manager
        for slot, (digest, scale) in scales(table).items() if table.policy.mode == "walk" else ():
            policy, trial = (slot, (digest, scale)), manager.history.running(slot).trial
            assert policy not in self.withdrawn
            if policy not in self.waived:
                assert policy in self.tried
                assert scale <= self.limits[digest] or trial.verdict == "inconclusive"

    def check_that_all_agree(self):
        manager, table = self.rig.agent.manager, self.rig.controller.motions
        stored = history_file(self.folder / "state").read().entries
        config = tomllib.loads(self.rig.config.read_text())["policy"]
        config["skill bow"] = next((each["path"] for each in config.get("skill", ())), None)
        for slot in SLOTS:
            network, outcome = table.networks.get(slot), table.slots.outcomes.get(slot)
            record = manager.history.running(slot)
            if table.broken:
                assert not self.rig.health()["healthy"]
                continue
            assert (record and record.digest) == (network and network.digest)
            if network:
                assert table.tunings[slot] == record.tuning
            if not self.full:
                on_disk = [each for each in stored if (each.slot, each.state) == (slot, "running")]
                assert on_disk == ([record] if record else [])
            if outcome and outcome.error:
                self.seen[outcome.error.code] += 1
            elif not (self.edited or manager.change_error):
                named = Path(record.path) if record and not record.is_default else None
                assert named == (config.get(slot) and Path(config[slot]))


@pytest.mark.slow
def test_what_drives_is_proved_and_the_config_and_the_history_agree(tmp_path, policies, caplog):
    caplog.set_level(logging.ERROR)
    seen = collections.Counter()
    for seed in range(8 * DEPTH):
        (folder := tmp_path / str(seed)).mkdir()
        with pytest.MonkeyPatch.context() as monkeypatch:
            world = World(folder, policies, seed, monkeypatch)
            try:
                for _ in range(STEPS):
                    world.step()
                    assert not caplog.records
            except AssertionError as error:
                error.add_note(f"seed {seed}:\n" + "\n".join(map(str, world.log)))
                raise
            finally:
                world.rig.agent.close()
        seen += world.seen
    kinds = {"killed", "policy.failed_trial", "trial.unfinished"}
    assert set(seen) >= {*kinds, ("withdrawn", True), ("withdrawn", False)}

"""`slot-history.json`, as the agent starts on it, shows it, undoes by it and saves it again."""

import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import msgspec

from duckboard.agent.policies.changes import Changes
from duckboard.agent.policies.manager import Manager
from duckboard.agent.policies.queue import Change
from duckboard.agent.policies.reports import history_row, slot_rows
from duckboard.agent.policies.upkeep import Upkeep
from duckboard.cli.policies import entry_lines
from duckboard.config.layers import read_config
from duckboard.config.settings import Skill
from duckboard.errors import Fault, Notice
from duckboard.model.declarations import NOTHING_DECLARED, Declared
from duckboard.protocol import jsonrpc
from duckboard.slots.history_file import (
    CachedTrial,
    HistoryDocument,
    SlotRecord,
    TrialResult,
    history_file,
)
from duckboard.slots.plan import Plan
from duckboard.slots.tuning import SlotTuning
from duckboard.slots.validation import validate_slots
from duckboard.text import printable
from tools.fuzz.mutators import mutate_value
from tools.fuzz.properties import JSON_WORDS, require_clear, scratch_folder

MAX_BYTES = 4096
WORDS = (
    *JSON_WORDS,
    *("expected", "running", "replaced", "undone", "withdrawn", "refused", "failed", "none"),
    *("walk", "roulade", "skill bow", "/a.onnx", "/b.onnx", "9007199254740991"),
)
mutate = mutate_value


@dataclass(frozen=True)
class _Network:
    """Every path opens, and its digest is its name."""

    digest: str
    warnings: tuple[Notice, ...] = ()
    declared: Declared = field(default=NOTHING_DECLARED, compare=False)


class _Robot:
    """Stands for the controller, the opener, the gate and the worker, so no network runs."""

    motions = trouble = last_upright = None
    idle_s, has_helper = 0, True

    def __init__(self) -> None:
        self.driver = self.gate = self
        self.usages = self.networks = dict[object, object]()

    def open_file(self, path: Path) -> Any:
        return _Network(path.name)

    def open_at_startup(self, plan: Plan) -> Any:
        return validate_slots(plan, self.open_file)

    def within_budget(self, *_: object) -> object:
        return self.open_file

    def keep_only(self, _: object) -> None:
        pass

    def submit(self, work: Callable[[], None]) -> None:
        work()


def seeds() -> list[bytes]:
    a = SlotRecord("walk", "replaced", "/a.onnx", "a.onnx", "/a.onnx", tuning=SlotTuning(0.5, 100))
    b = SlotRecord("walk", "running", "/b.onnx", "b.onnx", "/b.onnx", note="back", probation=True)
    skill = Skill("bow", 2, "/a.onnx")
    bow = SlotRecord("skill bow", "replaced", "/a.onnx", "a.onnx", skill=skill, loaded_at=1.8e9)
    roll = SlotRecord("walk", "replaced", "/a.onnx", "a.onnx", "/a.onnx", skill, driven_s=61.5)
    expected = SlotRecord(
        "walk", "expected", "/b.onnx", "b.onnx", trial=TrialResult("failed", "it fell")
    )
    documents = [
        HistoryDocument((a, b)),
        HistoryDocument((bow,), (CachedTrial("key", TrialResult("passed")),)),
        HistoryDocument((b, roll)),
        HistoryDocument((expected,)),
        HistoryDocument((b, b, expected, expected)),
    ]
    return [
        json.dumps({"schema_version": 1, **msgspec.to_builtins(each)}).encode()
        for each in documents
    ]


def check(data: bytes) -> None:
    shutil.rmtree(scratch_folder("state"))
    folder = scratch_folder("state")
    file, config = history_file(folder), folder / "robotd.toml"
    file.path.write_bytes(data)
    config.write_text('[policy]\nwalk = "/b.onnx"\n')
    try:
        file.read()
    except Fault as fault:
        require_clear(fault)
        file.recover()
        assert data in [each.read_bytes() for each in folder.glob(f"{file.path.name}*")], "lost"
        return
    robot = cast(Any, _Robot())
    manager = Manager(robot, robot, "fake", read_config(config), config, folder, folder)
    changes = Changes(manager, robot)
    changes.start()
    _require_usable(manager, changes)
    for slot in ("walk", "skill bow"):
        try:
            changes.undo(Change([slot]), slot)
        except Fault as fault:
            require_clear(fault)
        _require_usable(manager, changes)
        assert not read_config(config).upper_fault, "an undo has spoiled the config"


def _require_usable(manager: Manager, changes: Changes) -> None:
    records = manager.history.records
    Upkeep(manager, changes, cast(Any, manager.opener), time.monotonic)()
    assert manager.slots.broken or manager.record_of(manager.slots, "walk"), "it has no record"
    jsonrpc.encode(result=slot_rows(manager, manager.slots))
    for of_slot in records.values():
        assert sum(record.state == "running" for record in of_slot) <= 1, "two run in one slot"
        for record in of_slot:
            jsonrpc.encode(result=(row := history_row(manager, record)))
            line, details = entry_lines(row)
            printable("".join([line, *details])).encode()
    saved = history_file(manager.state_dir).read()
    assert saved
    assert {*saved.entries} == {record for each in records.values() for record in each}

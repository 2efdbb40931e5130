"""`slot-history.json`, as the agent starts on it, shows it, undoes by it and saves it again."""

import json
import logging
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from msgspec import to_builtins

from duckboard.agent.policies import way_back
from duckboard.agent.policies.loader import Loader
from duckboard.agent.policies.queue import Change
from duckboard.agent.policies.reports import history_row, slot_rows
from duckboard.agent.policies.upkeep import Upkeep
from duckboard.cli.commands.history import entry_lines
from duckboard.config.layers import read_config
from duckboard.config.settings import Skill
from duckboard.errors import Fault, Notice
from duckboard.protocol import jsonrpc
from duckboard.slots.history_file import Document, Entry, Finding, Remembered, history_file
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
logging.getLogger("duckboard").setLevel(logging.ERROR)


@dataclass(frozen=True)
class _Network:
    """Every path opens, and its digest is its name."""

    digest: str
    warnings: tuple[Notice, ...] = ()


class _Robot:
    """Stands for the controller, the opener, the gate and the trials, so no network runs."""

    motions = trouble = None
    idle_s = 0

    def __init__(self) -> None:
        self.driver, self.usages = self, dict[object, object]()

    def open(self, path: Path) -> Any:
        return _Network(path.name)

    def within_budget(self, *_: object) -> object:
        return self.open

    def keep_only(self, _: object) -> None:
        pass

    def keep_copies(self) -> None:
        pass

    def submit(self, work: Callable[[], None]) -> None:
        work()


def seeds() -> list[bytes]:
    a = Entry("walk", "replaced", "/a.onnx", "a.onnx", "/a.onnx", tuning=SlotTuning(0.5, 100))
    b = Entry("walk", "running", "/b.onnx", "b.onnx", "/b.onnx", note="back", probation=True)
    skill = Skill("bow", 2, "/a.onnx")
    bow = Entry("skill bow", "replaced", "/a.onnx", "a.onnx", skill=skill, loaded_at=1.8e9)
    roll = Entry("walk", "replaced", "/a.onnx", "a.onnx", "/a.onnx", skill, driven_s=61.5)
    expected = Entry("walk", "expected", "/b.onnx", "b.onnx", trial=Finding("failed", "it fell"))
    documents = [
        Document((a, b)),
        Document((bow,), (Remembered("key", Finding("passed")),)),
        Document((b, roll)),
        Document((expected,)),
        Document((b, b, expected, expected)),
    ]
    return [json.dumps({"schema_version": 1, **to_builtins(each)}).encode() for each in documents]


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
    loader = Loader(robot, robot, read_config(config), config, folder, folder)
    loader.offer(validate_slots(loader.slots.plan, robot.open))
    _require_usable(loader)
    for role in ("walk", "skill bow"):
        try:
            way_back.undo(loader, Change([role]), role)
        except Fault as fault:
            require_clear(fault)
        _require_usable(loader)
        assert not read_config(config).upper_fault, "an undo has spoiled the config"


def _require_usable(loader: Loader) -> None:
    history, robot = loader.history, cast(Any, loader.opener)
    Upkeep(loader, robot, robot, robot, robot, time.monotonic)()
    assert history.describing(loader.slots, "walk"), "what runs has no entry"
    jsonrpc.encode(result=slot_rows(history, loader.slots))
    for entries in history.entries.values():
        assert sum(entry.state == "running" for entry in entries) <= 1, "two run in one role"
        for entry in entries:
            jsonrpc.encode(result=(row := history_row(history, entry)))
            printable("".join(entry_lines(row))).encode()
    saved = history_file(loader.state_dir).read()
    assert saved
    assert {*saved.entries} == {entry for each in history.entries.values() for entry in each}

"""A manifest, and the plan of slots that is made from it."""

import json
import math

from msgspec import structs

from duckboard.config.settings import PolicySettings
from duckboard.model.manifest import MANIFEST_NAME, Entry, ManifestFault, read_manifest
from duckboard.slots.plan import plan_slots
from tools.fuzz.mutators import mutate_value
from tools.fuzz.properties import JSON_WORDS, require_clear, scratch_folder

MAX_BYTES = 4096
WORDS = (
    *JSON_WORDS,
    *("episodic", "perpetual", "scripted", "phase", "posture_flag", "constant", "roller"),
    *("sit_toggle", "ground_pick", "kick_left", "../", "C:", "\\\\", '"policies":', '"command":'),
)
mutate = mutate_value


def seeds() -> list[bytes]:
    claims = {"obs_len": 61, "action_len": 14, "model_api": 2, "robot": {"model": "microduck"}}
    bow = {"name": "bow", "kind": "episodic", "duration_s": 2, "chain": True, "action_scale": 1}
    policies = [
        {"file": "bow.onnx", **bow, "command": {"idle": [0, 0.5, 0]}, "description": "A bow"},
        {"file": "pick.onnx", "mode": "walk", "command": {"period_s": 4, "end_phase": 0.7}},
        {"file": "sit.onnx", "unwind_s": 1, "ramp_s": 2, "command": {"encoding": "posture_flag"}},
    ]
    documents = [
        claims | bow,
        claims | {"policies": policies},
        *({"policies": [p]} for p in policies),
    ]
    return [json.dumps(each).encode() for each in documents] + ["{}".encode("utf-16")]


def check(data: bytes) -> None:
    folder = scratch_folder("set")
    (folder / MANIFEST_NAME).write_bytes(data)
    try:
        manifest = read_manifest(folder)
        assert manifest
        for entry in manifest.entries:
            assert (folder / entry.file).resolve().parent == folder, entry.file
            _require_usable(entry)
        for entry in manifest.entries:
            manifest.check(entry.file)
    except ManifestFault as fault:
        require_clear(fault)
    plan = plan_slots(PolicySettings(), folder)
    assert plan.timings.ground_pick_period_s >= 0.1, "shorter than the config allows"
    assert all(0 <= value < math.inf for value in structs.asdict(plan.timings).values())
    for role in plan.skill_roles:
        if skill := plan.choices[role][0].skill:
            assert skill.name
            assert skill.name.isprintable(), "robot.setSkill would refuse this name"
            assert skill.duration


def _require_usable(entry: Entry) -> None:
    for seconds in (entry.duration_s, entry.unwind_s, entry.ramp_s, entry.period_s):
        assert seconds is None or 0 <= seconds <= 3600
    assert 0 <= (entry.action_scale or 0) <= 10
    assert 0 <= (entry.end_phase or 0) <= 1
    assert [abs(value) < 1000 for value in entry.idle] == [True] * 3

"""What a proof is a proof of: a policy's bytes, and all that says how they drive in its slot."""

import hashlib
import json

import msgspec

from duckboard.config.settings import PolicySettings, Skill
from duckboard.slots.plan import Choice, Plan
from duckboard.slots.tuning import SlotTuning, config_tuning

_PICK = "ground_pick_period", "ground_pick_action_scale", "ground_pick_gain_ratio"
_STANDING = "standing_action_scale", "standing_gain_ratio"
# The config's keys that a slot does not drive by. A skill may drive by any but those of the pick.
_UNUSED = {
    "walk": (*_PICK, *_STANDING),
    "stand": (*_PICK, "action_scale"),
    "sitstand": (*_PICK, "action_scale", "standing_action_scale"),
    "ground_pick": (*_STANDING, "action_scale"),
}


def fingerprint(plan: Plan, slot: str, choice: Choice, digest: str, tuning: SlotTuning) -> str:
    """A key at its default is left out, so a later release's new keys change no fingerprint."""
    unused = {*_UNUSED.get(slot, _PICK), *tuning.given}
    if "action_scale" in tuning.given or (choice.skill and choice.skill.params.action_scale):
        unused |= {"action_scale", "standing_action_scale", "ground_pick_action_scale"}
    timings = plan.timings
    seat = timings.rise_s, timings.settle_s
    pick = (
        timings.ground_pick_period_s,
        timings.ground_pick_end_phase,
        timings.ground_pick_action_scale,
    )
    parts = (
        slot,
        digest,
        tuning.given,
        _set_keys(config_tuning(plan.policy), PolicySettings(), unused),
        _set_keys(choice.skill, Skill(""), {"path"}) if choice.skill else None,
        {"sitstand": seat, "ground_pick": pick}.get(slot),
    )
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _set_keys(settings: object, defaults: object, unused: set[str]) -> dict[str, object]:
    table, plain = msgspec.to_builtins(settings), msgspec.to_builtins(defaults)
    return {key: value for key, value in table.items() if value != plain[key] and key not in unused}

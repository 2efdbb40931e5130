"""What is known of keys beyond their types: which are essential, unused or a sign of trouble."""

import difflib
import re
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any

from duckboard.config.settings import Settings
from duckboard.errors import Notice
from duckboard.robot import CONTROL_HZ

_ESSENTIAL = re.compile(r"board.*|bus(\.port)?|control(\.hz)?|policy.*")
_OPTIONS_OF_A_POLICY = re.compile(r"policy\.(accel_\w+|skill\[\d+\]\.entry_pose)")

NOT_ACTED_ON = {
    "policy.allow_community": "it is the stock updater's",
    "update_gate.auto_rollback": "it is the stock updater's",
    "update_gate.boot_deadline_s": "it is the stock boot check's",
    "safety.limp_fall_standup_resume_ms": "a parked robot waits for an enable",
}

_RETIRED = re.compile(r"policy\.(kick_duration|roulade_\w+)")
_NAMES_THE_SERVOS = re.compile(r"protocol|driver|backend|(servo|motor|actuator)s?(_type|_model)?")
_STOCK_SERVOS = re.compile(r"dynamixel|dxl|xl-?330|robotis|^v?2(\.0)?$")
_OTHER_SERVOS = re.compile(r"feetech|hiwonder|waveshare|(?<![a-z])(sts|scs|hls|hd)[-_]?\d{2,}")
_STRENGTHS = (
    *("action_scale", "standing_action_scale", "ground_pick_action_scale"),
    *("gain", "standing_gain_ratio", "ground_pick_gain_ratio"),
)
_SMOOTHING = (
    "control.cmd_alpha",
    "control.head_alpha",
    "policy.head_lowpass",
    "policy.legs_lowpass",
)


def is_essential(key: str) -> bool:
    """Whether it says which robot this is, or what drives it and how.

    Its default would then be another robot or policy, so it cannot stand in for a bad value.
    """
    return bool(_ESSENTIAL.fullmatch(key)) and not _OPTIONS_OF_A_POLICY.fullmatch(key)


def marks_other_servos(key: str, value: object) -> bool:
    """For a key under [bus]. A newer robotd's key, or a typo, is no such sign."""
    key, text = key.lower(), str(value).strip().lower()
    if key == "port":
        return text.startswith("feetech:")
    if _OTHER_SERVOS.search(f"{key} {text}"):
        return value is not False
    names_one = type(value) in (str, int, float) and _NAMES_THE_SERVOS.fullmatch(key)
    return bool(names_one and not _STOCK_SERVOS.search(text))


def unknown_key_warning(key: str, known: list[str], table: Mapping[str, Any]) -> Notice | None:
    section, _, name = key.partition(".")
    if key in table:
        if not isinstance(table[key], dict | list):
            text = f"{key:.100} stands outside any section, and is ignored"
            return Notice("config.unknown_key", text)
        # Other programs own the other sections, so only a near miss is worth a word.
        if near := difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.8):
            text = f"section [{key}] is ignored; did you mean [{near[0]}]?"
            return Notice("config.unknown_key", text)
        return None
    if _RETIRED.fullmatch(key):
        text = f"{key:.100} is ignored: robotd no longer reads it; set this in [[policy.skill]]"
        return Notice("config.retired_key", text)
    if section == "bus" and marks_other_servos(name, table["bus"].get(name)):
        return Notice("config.other_servos", f"{key:.100} marks a robot with other servos")
    near = difflib.get_close_matches(key.rpartition(".")[2].lower(), known, n=1)
    hint = f"; did you mean {near[0]}?" if near else ""
    return Notice("config.unknown_key", f"unknown key {key:.100} is ignored{hint}")


def doubtful_values(settings: Settings) -> Iterator[Notice]:
    if (hz := settings.control.hz) != CONTROL_HZ:
        text = f"control.hz is {hz}: a policy trained at {CONTROL_HZ} Hz runs at the wrong speed"
        yield Notice("config.doubtful_value", text)
    for key in _SMOOTHING:
        if attrgetter(key)(settings) == 0:
            text = f"{key} is 0, so what it smooths never moves; 1 turns the smoothing off"
            yield Notice("config.doubtful_value", text)
    strengths = {f"policy.{key}": getattr(settings.policy, key) for key in _STRENGTHS}
    for skill in settings.policy.skill:
        strengths[f"params.action_scale of skill {skill.name:.60}"] = skill.params.action_scale
        strengths[f"params.gain_ratio of skill {skill.name:.60}"] = skill.params.gain_ratio
    for key in (key for key, value in strengths.items() if value == 0):
        text = f"{key} is 0, so the policy moves no joint, and the robot cannot balance"
        yield Notice("config.doubtful_value", text)

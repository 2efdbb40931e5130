"""What a model's metadata or manifest declares, where that contradicts the robot."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass

from duckboard.errors import Notice
from duckboard.model.header import Header
from duckboard.model.manifest import Manifest
from duckboard.model.metadata import listed
from duckboard.robot import CONTROL_HZ

_DEFAULT_SCALE = 0.9
_SCALE_TOLERANCE = 0.15  # the robot runs sound policies a tenth under their trained scale
# The robot's blocks in order, each with the names that training frameworks give it.
_BLOCKS = {
    "base_ang_vel": ("ang_vel", "angular_vel", "gyro"),
    "projected_gravity": ("gravity",),
    "joint_pos": ("joint_pos", "dof_pos"),
    "joint_vel": ("joint_vel", "dof_vel"),
    "actions": ("action",),
    "command": ("command", "twist"),
}


@dataclass(frozen=True)
class DeclaredScale(Notice):
    """Carries the value, so that it can be judged again once the slot's own scale is known."""

    scale: float
    where: str


def declaration_warnings(header: Header, manifest: Manifest | None, file: str) -> Iterator[Notice]:
    """Those that need no slot. The scale is held to the default one."""
    entries = [entry for entry in manifest.entries if entry.file == file] if manifest else []
    scales = {"metadata": _number(header.metadata.get("action_scale"))}
    # An episodic policy is meant as a skill, which runs at its manifest's scale.
    if entries and entries[0].kind != "episodic":
        scales["manifest"] = entries[0].action_scale
    for where, scale in scales.items():
        if warning := scale_warning(scale, _DEFAULT_SCALE, where):
            yield warning
    names = listed(header, "observation_names")
    if not _in_the_robots_order(names):
        yield Notice(
            "policy.observation_order",
            f"its metadata gives observation_names as {','.join(names):.300}, but the robot sends "
            f"{','.join(_BLOCKS)}: export it in the robot's order",
        )
    for fields in (*(entry.fields for entry in entries), manifest.fields if manifest else {}):
        robot = fields.get("robot")
        if hz := _number(robot.get("control_hz") if isinstance(robot, dict) else None):
            if hz != CONTROL_HZ:
                yield Notice(
                    "policy.control_hz",
                    f"its manifest gives robot.control_hz {hz:g}, but the robot's rate is "
                    f"{CONTROL_HZ} Hz: at another rate than its own, a policy may fall",
                )
            break


def scale_warning(declared: float | None, used: float, where: str) -> Notice | None:
    """Exporters write 1.0 whatever the robot is to use, so that value says nothing."""
    if declared in (None, 1.0) or math.isclose(declared or 0, used, rel_tol=_SCALE_TOLERANCE):
        return None
    text = (
        f"its {where} gives action_scale {declared:g}, but the robot uses {used:g}: "
        f"load it with --action-scale {declared:g}"
    )
    return DeclaredScale("policy.action_scale", text, declared or 0, where)


def _in_the_robots_order(names: list[str]) -> bool:
    """Only names that we know count, since each training setup has its own."""
    places = []
    for name in map(str.lower, names):
        # From the last block, so that `ang_vel_command` is a command.
        for place, words in reversed(list(enumerate(_BLOCKS.values()))):
            if any(word in name for word in words):
                places.append(place)
                break
    return places == sorted(places)


def _number(value: object) -> float | None:
    """One number, or a list of the same number for each joint."""
    with contextlib.suppress(ValueError):
        (number,) = {float(word) for word in str(value).strip("[] ").split(",")}
        return number if math.isfinite(number) else None
    return None

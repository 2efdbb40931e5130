"""What a model and its manifest say of themselves, and where that contradicts this robot.

Only a claim that we understand counts. Each training setup has keys and names of its own.
"""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from duckboard.errors import Notice
from duckboard.model.errors import PolicyFault
from duckboard.model.file import Model
from duckboard.model.graph import random_operators
from duckboard.model.manifest import Entry, Manifest
from duckboard.model.metadata import (
    Metadata,
    home_difference,
    joint_order_difference,
    listed,
    numbers,
    per_joint,
)
from duckboard.model.provenance import METADATA_KEYS, Provenance, from_metadata
from duckboard.robot import CONTROL_HZ

DEFAULT_SCALES = {"walk": 0.9, "roller": 0.8}
JOINT_ORDER_CODE = "policy.joint_order"
_SCALE_TOLERANCE = 0.15  # the robot runs sound policies a tenth under their trained scale
_KEYS = (
    *("joint_names", "default_joint_pos", "action_scale", "control_hz"),
    *("observation_names", "observation_terms_scale"),
    *METADATA_KEYS,
)
# The robot's blocks in order, each with the names that training frameworks give it.
_BLOCKS = {
    "base_ang_vel": r"(base_|imu_|root_)?(ang(ular)?_vel(ocity)?|gyro(scope)?)(_b)?",
    "projected_gravity": r"(projected_|proj_|imu_)?gravity(_vec|_vector|_b)?",
    "joint_pos": r"(joint|dof)_pos(itions?)?(_rel)?",
    "joint_vel": r"(joint|dof)_vel(ocity|ocities)?(_rel)?",
    "actions": r"(last_|prev_|previous_)?actions?",
    "command": r"((velocity|vel|twist|head|body)_)?(commands?|cmd)|twist",
}
_NOT_SENT = r"(raw_|imu_)?accelerometer|base_lin_vel"
_STOCK_SERVOS = r".*xl330.*|(robotis|dynamixel|stock|default|unknown|\d)*"


class Contradiction(Notice, frozen=True):
    """It refuses a new policy, and is a warning for one that already runs."""

    message: str
    expected: str
    found: str
    fix: str
    action_scale: float | None = None
    """The scale that settles it, if one does."""


class ContradictsRobot(PolicyFault):
    code = "policy.contradiction"
    contradictions: tuple[Contradiction, ...] = ()


class Declared(Struct, frozen=True):
    metadata: Metadata = {}
    random_operators: tuple[str, ...] = ()
    entries: tuple[Entry, ...] = ()
    """A set may list one file several times, as two skills or for two modes."""

    @property
    def provenance(self) -> Provenance:
        """The model's own word comes first: a manifest may be left from an earlier export."""
        own = from_metadata(self.metadata)
        return own.completed_by(self.entries[0].provenance) if self.entries else own


class Use(Struct, frozen=True):
    """How a policy is run. None stands for what it would get with no config and no flag."""

    mode: str | None = None
    action_scale: float | None = None
    skill: str | None = None
    hz: float = CONTROL_HZ


NOTHING_DECLARED = Declared()
DEFAULT_USE = Use()


def read_declared(model: Model, manifest: Manifest | None = None) -> Declared:
    metadata = {key: value for key, value in model.header.metadata.items() if key in _KEYS}
    entries = manifest.entries_for(model.path.name) if manifest else ()
    return Declared(metadata, random_operators(model), entries)


def entry_in_use(entries: tuple[Entry, ...], use: Use) -> Entry | None:
    rollers = use.mode == "roller"
    return max(entries, key=lambda e: (e.name == use.skill, e.on_rollers == rollers), default=None)


def contradictions(declared: Declared, use: Use) -> tuple[Contradiction, ...]:
    metadata, entry = declared.metadata, entry_in_use(declared.entries, use)
    # A set holds the policies of both modes, and each runs only in its own.
    mode = use.mode or ("roller" if entry and entry.in_set and entry.on_rollers else "walk")
    scale = use.action_scale
    if scale is None:
        scale = _own_scale(entry) or DEFAULT_SCALES[mode]
    found = [
        *_hardware(entry, mode),
        *_joints(metadata),
        *_observation(metadata),
        *_rate("metadata", numbers(listed(metadata, "control_hz")), use.hz),
        *_rate("manifest", [entry.control_hz] if entry and entry.control_hz else [], use.hz),
        *_scale("metadata", numbers(per_joint(metadata, "action_scale")), scale),
        *_scale("manifest", list(entry.action_scales) if entry else [], scale),
    ]
    for operator in declared.random_operators[:1]:
        found.append(
            _contradiction(
                "policy.random",
                f"its {operator} operator samples at random, so the joints would shake",
                "the same actions for the same observation",
                operator,
                "export the mean action, in eval() mode, and not a sample of the distribution",
            )
        )
    return tuple(found)


def rejudged(warnings: Iterable[Notice], declared: Declared, use: Use) -> tuple[Notice, ...]:
    """`warnings`, with the contradictions of this use in place of those that they hold."""
    others = (each for each in warnings if not isinstance(each, Contradiction))
    return *others, *contradictions(declared, use)


def refusal(warnings: Iterable[Notice], path: Path) -> ContradictsRobot | None:
    """One fault for all the contradictions among `warnings`."""
    if not (found := tuple(each for each in warnings if isinstance(each, Contradiction))):
        return None
    fixes = "; ".join(dict.fromkeys(each.fix for each in found))
    fault = ContradictsRobot(
        "; and ".join(each.message for each in found),
        expected="; ".join(dict.fromkeys(each.expected for each in found)),
        found="; ".join(dict.fromkeys(each.found for each in found)),
        fix=f"{fixes}; if only the declaration is wrong, give --allow-mismatch",
        path=path,
    )
    fault.contradictions = found
    return fault


def _contradiction(
    code: str, message: str, expected: str, found: str, fix: str, scale: float | None = None
) -> Contradiction:
    return Contradiction(code, f"{message}: {fix}", message, expected, found, fix, scale)


def _own_scale(entry: Entry | None) -> float | None:
    """A skill, and a set's ground pick, run at their manifest's scale."""
    if entry and (entry.kind == "episodic" or (entry.in_set and entry.encoding == "phase")):
        return entry.action_scale
    return None


def _hardware(entry: Entry | None, mode: str) -> Iterator[Contradiction]:
    if not entry:
        return
    for servos in entry.servos:
        if not re.fullmatch(_STOCK_SERVOS, re.sub(r"[\W_]", "", servos.lower())):
            yield _contradiction(
                "policy.servos",
                f"its manifest gives robot.servos {servos!r}, but the robot's are XL330",
                "XL330 servos",
                repr(servos),
                "use a policy that was trained for the XL330",
            )
            break
    if entry.on_rollers and mode != "roller":
        yield _contradiction(
            "policy.rollers",
            "its manifest says that it is for rollers, but the robot is in walk mode",
            "a policy for walk mode",
            "one for roller mode",
            'fit the rollers and set policy.mode = "roller" first (`check` takes --mode roller)',
        )


def _joints(metadata: Metadata) -> Iterator[Contradiction]:
    if difference := joint_order_difference(metadata):
        yield _contradiction(
            JOINT_ORDER_CODE,
            f"was trained with another joint order ({difference})",
            "this robot's joint order",
            difference,
            "export it in this robot's joint order",
        )
    elif difference := home_difference(metadata):
        yield _contradiction(
            "policy.home_pose",
            f"was trained with another home pose ({difference})",
            "this robot's home pose",
            difference,
            "train it from this robot's home pose, or add the difference in the export",
        )


def _observation(metadata: Metadata) -> Iterator[Contradiction]:
    names = [name.lower() for name in listed(metadata, "observation_names")]
    sent, given = ",".join(_BLOCKS), ",".join(names)[:300]
    places = [
        place
        for name in names
        for place, pattern in enumerate(_BLOCKS.values())
        if re.fullmatch(pattern, name)
    ]
    if places != sorted(places):
        yield _contradiction(
            "policy.observation_order",
            f"its metadata gives observation_names as {given}, but the robot sends {sent}",
            sent,
            given,
            "export it with the observations in the robot's order",
        )
    if absent := next((name for name in names if re.fullmatch(_NOT_SENT, name)), None):
        yield _contradiction(
            "policy.observation_term",
            f"its metadata has {absent} in observation_names, but the robot sends {sent}",
            sent,
            given,
            f"train it without {absent}, on the observations that the robot sends",
        )
    scales = numbers(listed(metadata, "observation_terms_scale"))
    if not all(math.isclose(scale, 1, abs_tol=1e-3) for scale in scales):
        yield _contradiction(
            "policy.observation_scale",
            f"its metadata gives observation_terms_scale {_spell(scales)}, "
            "but the robot scales no observation",
            "an observation_terms_scale of all ones",
            _spell(scales),
            "put those scales inside the exported graph, and declare ones",
        )


def _rate(where: str, declared: list[float], hz: float) -> Iterator[Contradiction]:
    if declared and declared[0] > 0 and not math.isclose(declared[0], hz, rel_tol=0.01):
        yield _contradiction(
            "policy.control_hz",
            f"its {where} gives control_hz {declared[0]:g}, but the robot's rate is {hz:g} Hz",
            f"{hz:g} Hz",
            f"{declared[0]:g} Hz",
            f"train it at {hz:g} Hz",
        )


def _scale(where: str, declared: list[float], used: float) -> Iterator[Contradiction]:
    def fits(scale: float) -> bool:
        return all(math.isclose(each, scale, rel_tol=_SCALE_TOLERANCE) for each in declared)

    # Exporters write 1.0 whatever the robot is to use, so that value says nothing.
    if set(declared) == {1.0} or not all(map(math.isfinite, declared)) or fits(used):
        return
    middle = float(f"{(min(declared) + max(declared)) / 2:.4g}")
    settles = middle if 0 < middle <= 10 and fits(middle) else None
    given = _spell(declared[:1] if len(set(declared)) == 1 else declared)
    yield _contradiction(
        "policy.action_scale",
        f"its {where} gives action_scale {given}, but the robot uses {used:g}",
        f"action_scale {used:g}",
        f"action_scale {given}",
        f"run it with --action-scale {settles:g}"
        if settles
        else "the robot has one scale for all joints, so put these inside the exported graph",
        settles,
    )


def _spell(values: list[float]) -> str:
    return ",".join(f"{value:g}" for value in values)[:200]

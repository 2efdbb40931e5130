"""`manifest.json`: what an author claims. Only a claim that is present and wrong refuses."""

import contextlib
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from duckboard import robot
from duckboard.errors import Notice
from duckboard.files import MIB, MissingFile, UnreadableFile, read_regular
from duckboard.model.errors import PolicyFault
from duckboard.model.provenance import Provenance, from_manifest
from duckboard.paths import LIVE, Root
from duckboard.quantities import MAX_COMMAND, Twist

MANIFEST_NAME = "manifest.json"
SINGLE_POLICY_FILE = "policy.onnx"
MAX_POLICIES = 256
_NEWEST_MODEL_API = 2
_LONGEST_S = 3600
_SHORTEST_PERIOD_S = 0.1  # as in the config
_PLAIN_NAME = re.compile(r"(?!\.\.?$|.:)[^/\\]+")  # no folder or drive, on either system
_WORD = re.compile(r"[^\W\d]{2}")
_MODES = ("walk", "roller")
_KINDS = ("episodic", "perpetual", "scripted")


class ManifestFault(PolicyFault):
    code = "policy.manifest"


class Entry(Struct, frozen=True):
    """One policy. A field that is absent, null or unusable is None, or has its default."""

    file: str
    name: str
    in_set: bool
    kind: str | None
    encoding: str
    mode: str
    on_rollers: bool
    """By its mode, or by the robot's accessories."""
    chain: bool
    entry_pose: str | None
    duration_s: float | None
    action_scales: tuple[float, ...]
    """One for all joints, or one for each."""
    unwind_s: float | None
    ramp_s: float | None
    period_s: float | None
    end_phase: float | None
    twist: Twist
    idle: Twist
    servos: tuple[str, ...]
    control_hz: float | None
    description: str | None
    provenance: Provenance

    @property
    def action_scale(self) -> float | None:
        return self.action_scales[0] if len(set(self.action_scales)) == 1 else None


class Manifest(Struct, frozen=True):
    path: Path
    is_set: bool
    entries: tuple[Entry, ...]
    warnings: tuple[Notice, ...]
    fields: Mapping[str, Any]

    def entries_for(self, file_name: str) -> tuple[Entry, ...]:
        """A manifest of one policy speaks of the file beside it, whatever that has been named."""
        return tuple(each for each in self.entries if each.file == file_name or not self.is_set)

    def check(self, file_name: str) -> None:
        """Raise if a claim about every policy here, or about this one, does not fit the robot."""
        listed = self.fields.get("policies") or ()
        own = [each for each in listed if isinstance(each, dict) and each.get("file") == file_name]
        for fields in (self.fields, *own):
            for key, width in (
                ("obs_len", robot.OBSERVATION_WIDTH),
                ("action_len", robot.ACTION_WIDTH),
            ):
                if fields.get(key) is not None and _number(fields[key]) != width:
                    raise self._wrong_claim(key, fields[key], str(width))
            api = fields.get("model_api")
            if api is not None and not _number(api) <= _NEWEST_MODEL_API:
                raise self._wrong_claim("model_api", api, f"at most {_NEWEST_MODEL_API}")
            model = _table(fields, "robot").get("model")
            if model is not None and str(model).strip().lower() != "microduck":
                raise self._wrong_claim("robot.model", model, "microduck")

    def _wrong_claim(self, key: str, claim: object, expected: str) -> ManifestFault:
        found = json.dumps(claim)[:60]
        history = stacked_history(_number(claim)) if key == "obs_len" else None
        return ManifestFault(
            f"{key} is {found}, expected {expected}",
            expected=f"{key} {expected}",
            found=found,
            fix=history
            or "get a policy made for this robot; if only the manifest is wrong, correct it",
            path=self.path,
        )


def stacked_history(width: float) -> str | None:
    """What to say of an observation that is several times the robot's."""
    steps, rest = divmod(width, robot.OBSERVATION_WIDTH)
    if rest or steps < 2:
        return None
    return (
        f"this looks like a stacked history of {steps:g} observations, and the robot sends one: "
        "train it without history, or keep the history in an LSTM's state"
    )


def read_manifest(folder: Path, root: Root = LIVE, only: str | None = None) -> Manifest | None:
    """`only` names the one file whose entry is wanted, as the gate asks once for each file."""
    path = folder / MANIFEST_NAME
    try:
        return parse_manifest(read_regular(root.locate(path), MIB), path, only)
    except MissingFile:
        return None
    except UnreadableFile as fault:
        if not root.locate(folder).is_dir():
            return None
        raise ManifestFault.recast(fault, path) from None


def parse_manifest(content: bytes, path: Path, only: str | None = None) -> Manifest:
    try:
        fields = json.loads(content)
        if not isinstance(fields, dict):
            raise ValueError("the top level is not an object")
        listed = fields.get("policies")
        if not isinstance(listed, list | None):
            raise ValueError("`policies` is not a list")
        if len(listed or ()) > MAX_POLICIES:
            raise ValueError(f"it lists policies over the limit of {MAX_POLICIES}")
    except (ValueError, RecursionError) as error:
        raise ManifestFault(
            f"is not a valid manifest: {error}",
            expected="a JSON object",
            found=str(error),
            fix="correct the file, or fetch it again",
            path=path,
        ) from None
    warnings: list[str] = []
    entries = []
    for policy in [{**fields, "file": SINGLE_POLICY_FILE}] if listed is None else listed:
        file = policy.get("file") if isinstance(policy, dict) else None
        if not _is_plain_name(file):
            warnings.append(f"skipped an entry: file is {file!r:.80}, expected a plain file name")
        elif only in (None, file) or listed is None:
            entries.append(_entry(policy, fields, warnings))
    told = tuple(
        Notice("manifest.ignored", f"{path}: {warning}") for warning in dict.fromkeys(warnings)
    )
    return Manifest(path, listed is not None, tuple(entries), told, fields)


def _is_plain_name(file: object) -> bool:
    return isinstance(file, str) and file.isprintable() and bool(_PLAIN_NAME.fullmatch(file))


def _table(fields: Mapping[str, object], key: str) -> Mapping[str, Any]:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}


def _number(value: object) -> float:
    """Also one in quotes, as people and spreadsheets write it. Anything else is NaN."""
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with contextlib.suppress(ValueError, OverflowError):
            return float(value)
    return math.nan


def _names(value: object) -> tuple[str, ...]:
    """One name, a list of them, or an object with a `model`."""
    value = value.get("model") if isinstance(value, dict) else value
    values = value if isinstance(value, list) else [value]
    return tuple(each.strip()[:60] for each in values[:32] if isinstance(each, str))


def _entry(fields: Mapping[str, Any], top: Mapping[str, Any], warnings: list[str]) -> Entry:
    command = _table(fields, "command")
    own = {key: value for key, value in _table(fields, "robot").items() if value is not None}
    hardware = {**_table(top, "robot"), **own}

    def ignore(key: str, value: object, expected: str) -> None:
        if value is not None:
            warnings.append(f"{fields['file']}: ignored {key} {value!r:.40}, expected {expected}")

    def text(table: Mapping[str, Any], key: str) -> str | None:
        if isinstance(value := table.get(key), str):
            return value.strip()
        ignore(key, value, "text")
        return None

    def number(
        table: Mapping[str, Any], key: str, least: float = 0, most: float = _LONGEST_S
    ) -> float | None:
        if least <= (value := _number(table.get(key))) <= most:
            return value
        ignore(key, table.get(key), f"a number from {least} to {most}")
        return None

    def twist(key: str, value: object) -> Twist:
        values = list(map(_number, value)) if isinstance(value, list) else []
        if len(values) == 3 and all(abs(each) < MAX_COMMAND for each in values):
            return values[0], values[1], values[2]
        # Most manifests describe the twist in words, which are only for display.
        if key != "twist" or not _is_prose(value):
            ignore(key, value, "three numbers")
        return 0.0, 0.0, 0.0

    def scales(value: object) -> tuple[float, ...]:
        values = tuple(map(_number, value if isinstance(value, list) else [value]))
        if 0 < len(values) <= 32 and all(0 < each <= 10 for each in values):
            return values
        ignore("action_scale", value, "a number above 0, and at most 10")
        return ()

    if not isinstance(fields.get("chain"), bool):
        ignore("chain", fields.get("chain"), "true or false")
    kind = (text(fields, "kind") or "").lower() or None
    if kind not in _KINDS:
        ignore("kind", kind, " or ".join(_KINDS))
    mode = (text(fields, "mode") or "").lower().removesuffix("s") or None
    if mode not in _MODES:
        ignore("mode", mode, " or ".join(_MODES))
    # An entry that names its mode is not held to what the set says of rollers.
    on_rollers = _claims_rollers(fields) or (mode is None and _claims_rollers(top))
    period_s = number(command, "period_s", least=_SHORTEST_PERIOD_S)
    if (name := text(fields, "name")) and not name.isprintable():
        ignore("name", name, "printable text")
        name = None
    description = fields.get("description")
    listed_command = fields["command"] if isinstance(fields.get("command"), list) else None
    return Entry(
        file=fields["file"],
        name=name or Path(fields["file"]).stem,
        in_set=top.get("policies") is not None,
        kind=kind,
        encoding=(text(command, "encoding") or ("phase" if period_s else "constant")).lower(),
        mode=mode or "walk",
        on_rollers=on_rollers,
        chain=fields.get("chain") is True,
        entry_pose=text(fields, "entry_pose"),
        duration_s=number(fields, "duration_s"),
        action_scales=scales(fields.get("action_scale")),
        unwind_s=number(fields, "unwind_s"),
        ramp_s=number(fields, "ramp_s"),
        period_s=period_s,
        end_phase=number(command, "end_phase", most=1),
        twist=twist("twist", command.get("twist", listed_command)),
        idle=twist("idle", command.get("idle")),
        servos=_names(hardware.get("servos")),
        control_hz=number(hardware, "control_hz", most=100_000),
        description=description.strip() if isinstance(description, str) else None,
        provenance=from_manifest(_table(fields, "training")),
    )


def _claims_rollers(fields: Mapping[str, Any]) -> bool:
    names = *_names(fields.get("mode")), *_names(_table(fields, "robot").get("accessories"))
    return any(name.lower() in ("roller", "rollers") for name in names)


def _is_prose(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    parts = value if isinstance(value, list) else [value]
    return not parts or any(isinstance(each, str) and _WORD.search(each) for each in parts)

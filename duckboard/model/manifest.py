"""`manifest.json`: what an author claims. Only a claim that is present and wrong refuses."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from duckboard import robot
from duckboard.errors import Notice
from duckboard.files import MIB, MissingFile, UnreadableFile, read_regular
from duckboard.model.errors import PolicyFault
from duckboard.paths import LIVE, Root

MANIFEST_NAME = "manifest.json"
SINGLE_POLICY_FILE = "policy.onnx"
MAX_POLICIES = 256
_NEWEST_MODEL_API = 2
_LONGEST_S = 3600
_SHORTEST_PERIOD_S = 0.1  # as in the config
_PLAIN_NAME = re.compile(r"(?!\.\.?$|.:)[^/\\]+")  # no folder or drive, on either system
_KINDS = ("episodic", "perpetual", "scripted")


class ManifestFault(PolicyFault):
    code = "policy.manifest"


@dataclass(frozen=True)
class Entry:
    """One policy. A field that is absent, null or unusable is None, or has its default."""

    file: str
    name: str
    kind: str | None
    encoding: str
    mode: str
    chain: bool
    entry_pose: str | None
    duration_s: float | None
    action_scale: float | None
    unwind_s: float | None
    ramp_s: float | None
    period_s: float | None
    end_phase: float | None
    idle: tuple[float, float, float]
    description: str | None
    fields: Mapping[str, object]


@dataclass(frozen=True)
class Manifest:
    path: Path
    is_set: bool
    entries: tuple[Entry, ...]
    warnings: tuple[Notice, ...]
    fields: Mapping[str, object]

    def check(self, file_name: str) -> None:
        """Raise if a claim about every policy here, or about this one, does not fit the robot."""
        own = [entry.fields for entry in self.entries if entry.file == file_name]
        for fields in (self.fields, *own):
            for key, width in (
                ("obs_len", robot.OBSERVATION_WIDTH),
                ("action_len", robot.ACTION_WIDTH),
            ):
                if fields.get(key) not in (None, width):
                    raise self._wrong_claim(key, fields[key], str(width))
            api = fields.get("model_api")
            if api is not None and not (isinstance(api, int | float) and api <= _NEWEST_MODEL_API):
                raise self._wrong_claim("model_api", api, f"at most {_NEWEST_MODEL_API}")
            model = _table(fields, "robot").get("model")
            if model is not None and str(model).lower() != "microduck":
                raise self._wrong_claim("robot.model", model, "microduck")

    def _wrong_claim(self, key: str, claim: object, expected: str) -> ManifestFault:
        found = json.dumps(claim)[:60]
        return ManifestFault(
            f"{key} is {found}, expected {expected}",
            expected=f"{key} {expected}",
            found=found,
            fix="get a policy made for this robot; if only the manifest is wrong, correct it",
            path=self.path,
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
        elif only in (None, file):
            entries.append(_entry(policy, warnings))
    told = tuple(
        Notice("manifest.ignored", f"{path}: {warning}") for warning in dict.fromkeys(warnings)
    )
    return Manifest(path, listed is not None, tuple(entries), told, fields)


def _is_plain_name(file: object) -> bool:
    return isinstance(file, str) and file.isprintable() and bool(_PLAIN_NAME.fullmatch(file))


def _table(fields: Mapping[str, object], key: str) -> Mapping[str, Any]:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}


def _entry(fields: Mapping[str, Any], warnings: list[str]) -> Entry:
    command = _table(fields, "command")

    def ignore(key: str, value: object, expected: str) -> None:
        if value is not None:
            warnings.append(f"{fields['file']}: ignored {key} {value!r:.40}, expected {expected}")

    def text(table: Mapping[str, Any], key: str) -> str | None:
        return table[key].strip() if isinstance(table.get(key), str) else None

    def number(
        table: Mapping[str, Any], key: str, least: float = 0, most: float = _LONGEST_S
    ) -> float | None:
        value: Any = table.get(key)
        if type(value) in (int, float) and least <= value <= most:
            return float(value)
        ignore(key, value, f"a number from {least} to {most}")
        return None

    match command.get("idle"):
        case [_, _, _] as twist if all(isinstance(v, int | float) and abs(v) < 1e3 for v in twist):
            idle = (float(twist[0]), float(twist[1]), float(twist[2]))
        case other:
            ignore("idle", other, "three numbers")
            idle = (0.0, 0.0, 0.0)
    if not isinstance(fields.get("chain"), bool):
        ignore("chain", fields.get("chain"), "true or false")
    kind = (text(fields, "kind") or "").lower() or None
    if kind not in _KINDS:
        ignore("kind", kind, " or ".join(_KINDS))
    period_s = number(command, "period_s", least=_SHORTEST_PERIOD_S)
    if (name := text(fields, "name")) and not name.isprintable():
        ignore("name", name, "printable text")
        name = None
    return Entry(
        file=fields["file"],
        name=name or Path(fields["file"]).stem,
        kind=kind,
        encoding=(text(command, "encoding") or ("phase" if period_s else "constant")).lower(),
        mode=(text(fields, "mode") or "walk").lower(),
        chain=fields.get("chain") is True,
        entry_pose=text(fields, "entry_pose"),
        duration_s=number(fields, "duration_s"),
        action_scale=number(fields, "action_scale", most=10),
        unwind_s=number(fields, "unwind_s"),
        ramp_s=number(fields, "ramp_s"),
        period_s=period_s,
        end_phase=number(command, "end_phase", most=1),
        idle=idle,
        description=text(fields, "description"),
        fields=fields,
    )

"""Changes `[policy]` in robotd.toml, and nothing else: comments and other sections stay."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from duckboard.config.layers import Table, parse_layer, read_layer
from duckboard.errors import ConfigFault
from duckboard.files import write_atomically


@dataclass(frozen=True)
class Edit:
    path: Path
    before: bytes
    after: bytes

    @property
    def changed(self) -> bool:
        return self.before != self.after


def set_slots(path: Path, slots: Mapping[str, str | None]) -> Edit:
    """Set each slot's key, or remove it for None."""

    def change(policy: Any) -> None:
        for slot, value in slots.items():
            if value is not None:
                if policy.get(slot) != value:
                    policy[slot] = value
            elif slot in policy:
                comment = getattr(getattr(policy[slot], "trivia", None), "comment", "")
                del policy[slot]
                if comment and hasattr(policy, "add"):
                    policy.add(tomlkit.comment(comment.removeprefix("#").strip()))

    return _edit(path, change)


def undo_slots(edit: Edit, slots: Sequence[str]) -> None:
    """Put the file back; or only these keys, where another program has written since."""
    if not edit.changed:
        return
    if read_layer(edit.path) == edit.after:
        _write(edit.path, edit.before)
    else:
        before = parse_layer(edit.before, edit.path).get("policy", {})
        set_slots(edit.path, {slot: before.get(slot) for slot in slots})


def set_skills(path: Path, skills: Sequence[Table]) -> Edit:
    """Make `[[policy.skill]]` these entries. Those that stay keep their comments."""

    def change(policy: Any) -> None:
        if not skills:
            # An empty array, since no array at all would show the base file's skills again.
            policy.pop("skill", None)
            policy["skill"] = []
            return
        if not policy.get("skill"):
            policy.pop("skill", None)
            policy["skill"] = list(skills)
            return
        written = policy["skill"]
        for index, skill in enumerate(skills):
            while index < len(written) and written[index]["name"] != skill["name"]:
                del written[index]
            if index == len(written):
                written.append(skill)
            written[index].update({k: v for k, v in skill.items() if written[index].get(k) != v})
        while len(written) > len(skills):
            del written[len(skills)]

    return _edit(path, change)


def _edit(path: Path, change: Callable[[Any], None]) -> Edit:
    before = read_layer(path) or b""
    original, wanted = parse_layer(before, path), parse_layer(before, path)
    change(wanted.setdefault("policy", {}))
    if wanted["policy"] == original.get("policy", {}):
        return Edit(path, before, before)
    text = before.decode("utf-8-sig")
    try:
        document = tomlkit.parse(text.replace("\r\n", "\n"))
        if "policy" not in document:
            document["policy"] = tomlkit.table()
        change(document["policy"])
        after = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n").encode()
        written: Table = {"policy": {}} | parse_layer(after, path)
        # Compared as text, since another program's `nan` is not equal to itself.
        if _canonical(written) != _canonical(wanted):
            raise ValueError("its layout would change the meaning of other keys")
    except (TOMLKitError, ValueError, ConfigFault) as error:
        raise _unwritable(path, str(error), "edit the file by hand, then reload") from None
    _write(path, after)
    return Edit(path, before, after)


def _canonical(value: object) -> object:
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    return [_canonical(item) for item in value] if isinstance(value, list) else repr(value)


def _write(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        fix = "free some space, or make the folder writable"
        raise _unwritable(path, error.strerror or str(error), fix) from None


def _unwritable(path: Path, reason: str, fix: str) -> ConfigFault:
    return ConfigFault(
        f"the config cannot be written: {reason}",
        expected="a config that can be edited",
        found=reason,
        fix=fix,
        path=path,
    )

"""Changes one section of robotd.toml, and nothing else: comments and other sections stay.

tomlkit is imported late: the agent starts on tomllib, and most runs edit nothing.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from duckboard.config.layers import MAX_CONFIG_BYTES, Table, parse_layer, read_layer
from duckboard.errors import ConfigFault
from duckboard.files import MIB, write_atomically


def set_slots(path: Path, slots: Mapping[str, str | None]) -> bool:
    return set_keys(path, "policy", slots)


def set_keys(path: Path, section: str, keys: Mapping[str, str | None]) -> bool:
    """Set each key, or remove it for None. Like every edit, it says whether the file changed."""
    import tomlkit

    def change(table: Any) -> None:
        for key, value in keys.items():
            if value is not None:
                if table.get(key) != value:
                    table[key] = value
            elif key in table:
                comment = getattr(getattr(table[key], "trivia", None), "comment", "")
                del table[key]
                if comment and hasattr(table, "add"):
                    table.add(tomlkit.comment(comment.removeprefix("#").strip()))

    return _edit(path, section, keys, change)


def set_skills(path: Path, skills: Sequence[Table]) -> bool:
    """Make `[[policy.skill]]` these entries. Those that stay keep their comments."""
    import tomlkit.items

    def change(policy: Any) -> None:
        # Taken out and put back, since tomlkit cannot add to entries that other sections divide.
        written = {entry["name"]: entry for entry in policy.get("skill", ())}
        if "skill" in policy:
            del policy["skill"]
        entries = tomlkit.aot()
        for skill in skills:
            entry = written.get(skill["name"])
            entry = entry if isinstance(entry, tomlkit.items.Table) else tomlkit.table()
            for key in set(entry) - set(skill):
                del entry[key]
            entry.update({key: value for key, value in skill.items() if entry.get(key) != value})
            entries.append(entry)
        # Even an empty array is written: without one, the base file's skills would show again.
        policy["skill"] = entries if skills else []

    return _edit(path, "policy", {"skill": list(skills)}, change)


def _edit(
    path: Path, section: str, keys: Mapping[str, object], change: Callable[[Any], None]
) -> bool:
    """`change` edits the document; the result must differ by `keys` and by nothing else."""
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    before = read_layer(path) or b""
    original = parse_layer(before, path)
    if not isinstance(original.get(section, {}), dict):
        raise _unwritable(path, f"{section} is no table", "edit the file by hand")
    table = {**original.get(section, {}), **keys}
    wanted = {**original, section: {k: v for k, v in table.items() if v is not None}}
    if wanted[section] == original.get(section, {}):
        return False
    text = before.decode("utf-8-sig")
    try:
        document = tomlkit.parse(text.replace("\r\n", "\n"))
        if section not in document:
            document[section] = tomlkit.table()
        change(document[section])
        after = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n").encode()
        written: Table = {section: {}} | parse_layer(after, path)
        if _canonical(written) != _canonical(wanted):
            raise ValueError("its layout would change the meaning of other keys")
    except (TOMLKitError, ValueError, ConfigFault) as error:
        raise _unwritable(path, str(error), "edit the file by hand, then reload") from None
    if len(after) > MAX_CONFIG_BYTES:  # the next start would refuse the whole file
        reason = (
            f"it would be {len(after):,} bytes, over the limit of {MAX_CONFIG_BYTES // MIB} MiB"
        )
        raise _unwritable(path, reason, "use shorter names, or remove skills")
    _write(path, after)
    return True


def _canonical(value: object) -> object:
    """Equal where the meaning is: `1` and `1.0`, and another program's `nan` and itself."""
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value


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

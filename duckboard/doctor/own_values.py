"""Of a file that others write to as well: the values of our own keys, and the names of the rest.

Another program's secret can have any name and any shape, so nothing is kept for looking harmless.
"""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import inspect

from duckboard.config.nesting import parse_shallow
from duckboard.config.settings import Settings

MASK = "[redacted]"

Keys = Mapping[str, "Keys"]
"""Each key that we read, with those of its table."""
Withheld = list[tuple[str, str]]
"""The name and value of each thing that was left out."""

# Not the command that powers off, which may hold a password.
_OUR_VARIABLES = ("DUCKBOARD_BODY", "DUCKBOARD_SOCKET", "DUCKBOARD_ALLOW_JOINT_ORDER")
# A value may span lines, in quotes or after a backslash, and a line inside it is no name.
_VARIABLE = re.compile(
    r"""(?ms)^[ \t]*+(?:export[ \t]++)?([A-Za-z_]\w{0,47})[ \t]*+=(?!=)[ \t]*+"""
    r"""(?:"((?:[^"\\]|\\.)*+)"?|'([^']*+)'?|((?:\\\n|[^\n])++))"""
)
_QUOTED = re.compile(r"""([\w-]{1,48}+)["']?[ \t]*+=[ \t]*+["']([^"'\n]++)""")
_BEFORE_A_HEADING = re.compile(r"(?m)^(?=[ \t]*+\[)")


def _keys_of(kind: inspect.Type) -> Keys:
    match kind:
        case inspect.StructType(fields=fields):
            return {field.encode_name: _keys_of(field.type) for field in fields}
        case inspect.CollectionType(item_type=inner) | inspect.UnionType(types=(inner, *_)):
            return _keys_of(inner)
    return {}


def _plain_keys(names: str) -> Keys:
    return {name: {} for name in names.split()}


CONFIG_KEYS = _keys_of(inspect.type_info(Settings))
_ENTRY_KEYS: Keys = {
    **_plain_keys("schema_version model_api obs_len action_len file name kind mode slot chain"),
    **_plain_keys("entry_pose duration_s action_scale unwind_s ramp_s"),
    "robot": _plain_keys("model hw_rev servos control_hz accessories"),
    "command": _plain_keys("encoding period_s end_phase twist idle sit stand"),
}


def own_values(value: Any, keys: Keys | None, withheld: Withheld, name: str = "") -> Any:
    """`keys` is None for a value under a key that is not ours."""
    if isinstance(value, dict):
        return {
            key: own_values(inner, (keys or {}).get(key), withheld, f"{name}.{key}")
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [own_values(each, keys, withheld, name) for each in value]
    if keys is None:
        withheld.append((name, str(value)))
        return MASK
    return value


def own_config(text: str, withheld: Withheld) -> str:
    """Written anew, so no comment comes along."""
    try:
        return _toml(own_values(parse_shallow(text), CONFIG_KEYS, withheld))
    except (ValueError, RecursionError):
        withheld += _QUOTED.findall(text)
        ours = map(_toml, _our_sections(text))
        return "\n".join(["# No valid TOML. These are our sections that could be read.", *ours])


def _our_sections(text: str) -> Iterator[dict[str, Any]]:
    for section in _BEFORE_A_HEADING.split(text)[:300]:
        with contextlib.suppress(ValueError, RecursionError):
            if (table := parse_shallow(section)) and table.keys() <= CONFIG_KEYS.keys():
                yield own_values(table, CONFIG_KEYS, [])


def _toml(table: dict[str, Any]) -> str:
    """tomlkit's time grows with the square of the keys, and takes minutes for a large config."""
    sections = {name: value for name, value in table.items() if isinstance(value, dict)}
    lines = _pairs({name: value for name, value in table.items() if name not in sections})
    for name, section in sections.items():
        lines += ["", f"[{_key(name)}]", *_pairs(section)]
    return "\n".join(lines).lstrip() + "\n"


def _pairs(table: dict[str, Any]) -> list[str]:
    return [f"{_key(name)} = {_inline(value)}" for name, value in table.items()]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _inline(name)


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


def own_variables(text: str, withheld: Withheld) -> str:
    lines = []
    for name, *spellings in _VARIABLE.findall(text.replace("\r\n", "\n")):
        value = "".join(spellings)
        if name in _OUR_VARIABLES:
            # An open quote or a stray backslash swallows the lines of other programs.
            ours, *swallowed = re.split(r"\\?\n|\r", value)
            lines.append(f"{name}={''.join(ours.split()[:1])}\n")
            withheld += [(name, line.strip()) for line in swallowed]
        else:
            lines.append(f"{name}={MASK}\n")
            withheld.append((name, value.replace("\\\n", "").strip()))
    return "".join(lines)


def own_manifest(text: str) -> str:
    """Raises ValueError for what is no JSON object."""
    if not isinstance(fields := json.loads(text), dict):
        raise ValueError("the top level is not an object")
    return json.dumps(own_values(fields, {**_ENTRY_KEYS, "policies": _ENTRY_KEYS}, []), indent=2)

"""Checks parsed TOML or JSON against a dataclass. Configs and socket params share these rules."""

import dataclasses
import functools
import json
import sys
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Between:
    low: float
    high: float


class Mismatch(Exception):
    def __init__(self, key: str, expected: str, found: str) -> None:
        super().__init__(f"{key} is {found}, expected {expected}")
        self.key, self.expected, self.found = key, expected, found


def parse(
    kind: type[T], table: Mapping[str, object], unknown: dict[str, list[str]], prefix: str = ""
) -> T:
    """Build `kind` from `table`. Each key it lacks goes into `unknown`, with the keys it has."""
    hints, required = _fields(typing.cast(Any, kind))
    values = {}
    for key, value in table.items():
        if key in hints:
            values[key] = _convert(hints[key], value, prefix + key, unknown)
        else:
            unknown[prefix + key] = list(hints)
    for key in required:
        if key not in values:
            raise Mismatch(prefix + key, "a value", "missing")
    return kind(**values)


@functools.cache
def _fields(kind: Any) -> tuple[dict[str, Any], list[str]]:
    required = [
        each.name for each in dataclasses.fields(kind) if each.default is dataclasses.MISSING
    ]
    return typing.get_type_hints(kind, include_extras=True), required


def _convert(hint: Any, value: Any, key: str, unknown: dict[str, list[str]]) -> object:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        number, bounds = arguments
        if type(value) in (int, number) and bounds.low <= value <= bounds.high:
            return number(value)
        noun = "an integer" if number is int else "a number"
        expected = f"{noun} from {bounds.low:g} to {bounds.high:g}"
        if bounds.high == sys.float_info.max:
            expected = f"a finite number, at least {bounds.low:g}"
    elif origin in (UnionType, typing.Union):
        (inner,) = (argument for argument in arguments if argument is not NoneType)
        return None if value is None else _convert(inner, value, key, unknown)
    elif origin is Literal:
        if isinstance(value, str) and value.lower() in arguments:
            return value.lower()
        expected = " or ".join(map(json.dumps, arguments))
    elif origin is tuple:
        any_length = arguments[-1] is ...
        if isinstance(value, list) and (any_length or len(value) == len(arguments)):
            return tuple(
                _convert(arguments[0], item, f"{key}[{index}]", unknown)
                for index, item in enumerate(value)
            )
        expected = "an array" if any_length else f"an array of {len(arguments)} numbers"
    elif origin is dict:
        if isinstance(value, dict):
            return {
                name: _convert(arguments[1], item, f"{key}.{name:.80}", unknown)
                for name, item in value.items()
            }
        expected = "a table"
    elif hint in (bool, str):
        if isinstance(value, hint):
            return value
        expected = "true or false" if hint is bool else "a string"
    else:
        if isinstance(value, dict):
            return parse(hint, value, unknown, f"{key}.")
        expected = "a table"
    raise Mismatch(key, expected, _describe(value))


def _describe(value: object) -> str:
    if isinstance(value, dict):
        return "a table"
    if isinstance(value, list):
        return f"an array of {len(value)}"
    text = json.dumps(value, default=str, ensure_ascii=False)[:60]
    return f"the string {text}" if isinstance(value, str) else text

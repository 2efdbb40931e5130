"""msgspec checks parsed TOML or JSON against a type. This says what was wrong, in our words."""

import functools
import json
import sys
from collections.abc import Iterator, Mapping
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec
from msgspec import inspect

T = TypeVar("T")
# msgspec cannot look up a key or a choice that holds half of a surrogate pair.
_REFUSALS = (msgspec.ValidationError, UnicodeEncodeError)


class Mismatch(Exception):
    def __init__(self, key: str, expected: str, found: str) -> None:
        super().__init__(f"{key} is {found}, expected {expected}")
        self.key, self.expected, self.found = key, expected, found


def parse(kind: type[T], table: Mapping[str, object]) -> T:
    """Raises `Mismatch` for the first bad value. Unknown keys are ignored."""
    try:
        return msgspec.convert(table, kind)
    except _REFUSALS:
        raise next(mismatches(kind, table)) from None


def mismatches(hint: Any, value: object, key: str = "") -> Iterator[Mismatch]:
    """Each innermost part of `value` that msgspec refuses."""
    try:
        msgspec.convert(value, hint)
    except _REFUSALS:
        inner = [wrong for part in _parts(hint, value, key) for wrong in mismatches(*part)]
        if isinstance(value, dict):
            missing = [name for name in _required(_present(hint)) if name not in value]
            inner += [Mismatch(_join(key, name), "a value", "missing") for name in missing]
        yield from inner or [Mismatch(key, _expected(_present(hint)), _found(value))]


def unknown_keys(hint: Any, value: object, key: str = "") -> Iterator[tuple[str, list[str]]]:
    """Each key that the type lacks, with the keys that its table may have."""
    if isinstance(value, dict) and (known := _fields(_present(hint))) is not None:
        yield from ((_join(key, name), list(known)) for name in value if name not in known)
    for part in _parts(hint, value, key):
        if isinstance(part[1], dict | list):
            yield from unknown_keys(*part)


def _parts(hint: Any, value: object, key: str) -> list[tuple[Any, object, str]]:
    """The type, value and key of each thing that `value` holds."""
    hint = _present(hint)
    if isinstance(value, dict) and (fields := _fields(hint)):
        return [(fields[n], item, _join(key, n)) for n, item in value.items() if n in fields]
    match _info(hint), value:
        case inspect.DictType(), dict(table):
            return [(get_args(hint)[1], item, f"{key}.{n:.80}") for n, item in table.items()]
        case inspect.CollectionType() | inspect.TupleType(), list(items):
            return [(get_args(hint)[0], item, f"{key}[{n}]") for n, item in enumerate(items)]
    return []


def _expected(hint: Any) -> str:
    match _info(hint):
        case inspect.FloatType(ge=low, le=sys.float_info.max):
            return f"a finite number, at least {low:g}"
        case inspect.IntType(ge=low, le=high) | inspect.FloatType(ge=low, le=high) as number:
            noun = "an integer" if isinstance(number, inspect.IntType) else "a number"
            return noun if low is None or high is None else f"{noun} from {low:g} to {high:g}"
        case inspect.LiteralType(values=choices):
            return " or ".join(map(json.dumps, get_args(hint) or choices))
        case inspect.EnumType(cls=choices):
            return " or ".join(json.dumps(choice.value) for choice in choices)
        case inspect.TupleType(item_types=items):
            return f"an array of {len(items)} numbers"
        case inspect.CollectionType():
            return "an array"
        case inspect.BoolType():
            return "true or false"
        case inspect.StrType():
            return "a string"
    return "a table"


def _found(value: object) -> str:
    if isinstance(value, dict):
        return "a table"
    if isinstance(value, list):
        return f"an array of {len(value)}"
    text = json.dumps(value, default=str, ensure_ascii=False)[:60]
    return f"the string {text}" if isinstance(value, str) else text


def _present(hint: Any) -> Any:
    """`X` of `X | None`."""
    return get_args(hint)[0] if get_origin(hint) in (Union, UnionType) else hint


def _join(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


_info = functools.cache(inspect.type_info)


@functools.cache
def _fields(hint: Any) -> dict[str, Any] | None:
    is_record = hasattr(_info(hint), "fields")
    return get_type_hints(hint, include_extras=True) if is_record else None


def _required(hint: Any) -> list[str]:
    return [field.name for field in getattr(_info(hint), "fields", ()) if field.required]

"""Holds a parsed record to its own type hints, without the code that parsed it."""

import functools
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from msgspec import Struct


def require_in_range(parsed: Any) -> None:
    assert _fits(parsed, type(parsed)), parsed


@functools.cache
def _hints(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def _fits(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        kind, bounds = arguments
        return type(value) in (kind, int) and bool(bounds.ge <= value <= bounds.le)
    if origin in (Union, UnionType):
        return any(_fits(value, option) for option in arguments)
    if origin is Literal:
        return value in arguments
    if origin is tuple:
        sized = type(value) is tuple and (... in arguments or len(value) == len(arguments))
        return sized and all(_fits(item, arguments[0]) for item in value)
    if origin is dict:
        key, item = arguments
        return type(value) is dict and all(_fits(k, key) and _fits(value[k], item) for k in value)
    if hint in (bool, str, NoneType) or not isinstance(value, Struct):
        return type(value) is hint
    return all(_fits(getattr(value, name), inner) for name, inner in _hints(hint).items())

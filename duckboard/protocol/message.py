"""The base of every answer: a typed value that the agent builds and a client reads."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Self, cast, dataclass_transform, get_args, get_origin, get_type_hints

from duckboard.protocol.jsonrpc import Json

_NO_DEFAULT = object()


# Making a real dataclass takes most of a millisecond, which each command would pay for each type.
@dataclass_transform(kw_only_default=True, frozen_default=True)
class Message:
    """Declare fields as in a dataclass.

    A field with no default is always sent. One with a default is left out while it has that value.
    """

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    @classmethod
    def read(cls, received: object) -> Self:
        """Never fails, since robotd and other releases send other fields.

        A field that is absent, null or of another type gets its default. Without one it gets
        None if it may be None, NaN if it is a float, and otherwise its type's empty value.
        """
        table = received if isinstance(received, dict) else {}
        fields = {
            name: read(table.get(name))
            for name, read in _readers(cast(Any, cls)).items()
            if table.get(name) is not None or not hasattr(cls, name)
        }
        return cls(**fields, _received=table)

    def to_json(self) -> Json:
        """Of a message that was read: all that was received, with the fields we do not know."""
        fields, defaults = vars(self), type(self)
        if "_received" in fields:
            return dict(fields["_received"])
        return {
            name: _plain(value)
            for name, value in fields.items()
            if not _is_default(value, getattr(defaults, name, _NO_DEFAULT))
        }

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a message cannot be changed, so {name} cannot be set")

    def __bool__(self) -> bool:
        """False if it was read from nothing."""
        return bool(vars(self).get("_received", True))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._fields() == other._fields()

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._fields().items())
        return f"{type(self).__name__}({fields})"

    def _fields(self) -> Json:
        return {name: getattr(self, name) for name in get_type_hints(type(self))}


def _is_default(value: object, default: object) -> bool:
    if default is _NO_DEFAULT or default is None or isinstance(default, Message):
        return value is default
    return not value if default == () else value == default


def _plain(value: object) -> object:
    if isinstance(value, Message):
        return value.to_json()
    if isinstance(value, list | tuple) and value and isinstance(value[0], Message):
        return [each.to_json() for each in value]
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return value


@functools.cache
def _readers(kind: Any) -> dict[str, Callable[[Any], object]]:
    return {name: _reader(hint) for name, hint in get_type_hints(kind).items()}


def _reader(hint: Any) -> Callable[[Any], object]:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        (inner,) = (argument for argument in arguments if argument is not NoneType)
        read = _reader(inner)
        return lambda value: read(value) if _fits(inner, value) else None
    if origin is Sequence:
        read = _reader(arguments[0])
        return lambda value: tuple(map(read, value)) if _fits(hint, value) else ()
    if origin is Mapping:
        read = _reader(arguments[1])
        return lambda value: {k: read(v) for k, v in value.items()} if _fits(hint, value) else {}
    if issubclass(hint, Message):
        return hint.read  # type: ignore[no-any-return]
    empty = math.nan if hint is float else hint()
    return lambda value: value if _fits(hint, value) else empty


def _fits(hint: Any, value: object) -> bool:
    if hint in (int, float):
        return type(value) in (int, float)
    if hint in (bool, str):
        return type(value) is hint
    return isinstance(value, list if get_origin(hint) is Sequence else dict)

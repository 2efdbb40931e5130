"""The base of every answer: a msgspec Struct that the agent builds and a client reads loosely."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Self, cast, dataclass_transform, get_args, get_origin

import msgspec

from duckboard.protocol.jsonrpc import Json, plain_number


class _KeywordOnly(msgspec.StructMeta):
    """A subclass inherits a Struct's other options, but not this one."""

    def __new__(cls, *definition: Any, **options: Any) -> "_KeywordOnly":
        return super().__new__(cls, *definition, kw_only=True, **options)


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Message(msgspec.Struct, metaclass=_KeywordOnly, frozen=True, omit_defaults=True, dict=True):
    """A field with no default is always sent. One that has its default, such as (), is left out."""

    @classmethod
    def read(cls, received: object) -> Self:
        """Never fails, since robotd and other releases send other fields.

        A field that is absent, null or of another type gets its default. Without one it gets
        None if it may be None, NaN if it is a float, and otherwise its type's empty value.
        """
        table = received if isinstance(received, dict) else {}
        fields = {
            name: read(table.get(name))
            for name, required, read in _readers(cast(Any, cls))
            if required or table.get(name) is not None
        }
        message = cls(**fields)
        vars(message)["received"] = table
        return message

    def to_json(self) -> Json:
        """Of a message that was read: all that was received, with the fields we do not know."""
        if "received" in vars(self):
            return dict(vars(self)["received"])
        return cast(Json, msgspec.to_builtins(self, enc_hook=plain_number))

    def __bool__(self) -> bool:
        """False if it was read from nothing."""
        return bool(vars(self).get("received", True))

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A Struct's own pickling would drop what was received.
        if "received" in vars(self):
            return self.read, (self.to_json(),)
        return super().__reduce__()


@functools.cache
def _readers(kind: Any) -> list[tuple[str, bool, Callable[[Any], object]]]:
    return [(f.name, f.required, _reader(f.type)) for f in msgspec.structs.fields(kind)]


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
    if hint is int:
        return lambda value: round(value) if _fits(hint, value) else 0
    empty = math.nan if hint is float else hint()
    return lambda value: value if _fits(hint, value) else empty


def _fits(hint: Any, value: object) -> bool:
    if hint is int:
        return type(value) is int or (type(value) is float and math.isfinite(value))
    if hint is float:
        return type(value) in (int, float)
    if hint in (bool, str):
        return type(value) is hint
    return isinstance(value, list | tuple if get_origin(hint) is Sequence else dict)

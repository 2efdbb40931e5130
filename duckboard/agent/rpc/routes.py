"""How a socket method is declared: its name, its params, and when it acts."""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar, get_type_hints

from msgspec import Struct, field

from duckboard import schema
from duckboard.protocol import jsonrpc
from duckboard.protocol.message import Message
from duckboard.protocol.params import Ignored
from duckboard.protocol.requests import RpcError

Handler = TypeVar("Handler", bound=Callable[..., Any])
Answer = Message | Awaitable[Message]


class Connection(Struct, eq=False):
    """What the methods keep about one client, for as long as it stays connected."""

    reload: Future[None] | None = None
    skill_change: Future[None] | None = None
    """The ends of the latest reload and the latest change of a skill that it asked for."""
    on_close: set[Callable[["Connection"], None]] = field(default_factory=set)

    def close(self) -> None:
        for callback in self.on_close:
            callback(self)


class Route(Struct, frozen=True):
    handler: Callable[..., Answer]
    params: Any
    on_arrival: bool
    """Motion acts when it arrives, even behind a slow request. The rest waits for its turn."""
    takes_connection: bool = False

    def call(self, params: object, connection: Connection) -> Answer:
        return self.handler(params, connection) if self.takes_connection else self.handler(params)

    def parse(self, params: object) -> object:
        if self.params is Ignored and isinstance(params, dict):
            return Ignored()
        for name, known in schema.unknown_keys(self.params, params):
            message = f"unknown param {name!r:.80}; expected: {', '.join(known) or 'none'}"
            raise RpcError(jsonrpc.INVALID_PARAMS, message)
        try:
            if not isinstance(params, dict | None):
                raise schema.Mismatch("params", "an object", f"a {type(params).__name__}")
            return schema.parse(self.params, params or {})
        except schema.Mismatch as wrong:
            raise RpcError(jsonrpc.INVALID_PARAMS, str(wrong)) from None


def method(name: str, *, on_arrival: bool = False) -> Callable[[Handler], Handler]:
    """Marks a handler. Its first argument has the type of the params. A second is the client."""

    def mark(handler: Handler) -> Handler:
        vars(handler)["route"] = name, on_arrival
        return handler

    return mark


def routes_of(*owners: object) -> dict[str, Route]:
    routes = {}
    for owner in owners:
        for attribute, function in vars(type(owner)).items():
            if marked := getattr(function, "route", None):
                name, on_arrival = marked
                params, *others = get_type_hints(function).values()
                handler = getattr(owner, attribute)
                routes[name] = Route(handler, params, on_arrival, Connection in others)
    return routes

"""From a client's bytes to requests. No line is ever buffered past its limit."""

import json
from collections.abc import Iterator
from typing import NoReturn

from msgspec import Struct

from duckboard.protocol import jsonrpc

Id = int | str | None


class Request(Struct, frozen=True):
    id: Id
    """None in a notification."""
    method: str
    params: object


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code

    def encode(self, request_id: Id = None) -> bytes:
        return jsonrpc.encode(id=request_id, error={"code": self.code, "message": str(self)[:500]})


class RequestReader:
    def __init__(self) -> None:
        self._line = b""
        self._discarding = False

    def feed(self, chunk: bytes) -> Iterator[Request | RpcError]:
        *ended, rest = chunk.split(b"\n")
        for piece in ended:
            yield from self._extend(piece)
            line, self._line, self._discarding = self._line, b"", False
            if line.strip():
                yield _parse(line)
        yield from self._extend(rest)

    def _extend(self, piece: bytes) -> Iterator[RpcError]:
        if self._discarding:
            return
        self._line += piece
        if len(self._line) > jsonrpc.MAX_LINE_BYTES:
            self._line, self._discarding = b"", True
            yield RpcError(
                jsonrpc.LINE_TOO_LONG, f"a line may have {jsonrpc.MAX_LINE_BYTES} bytes at most"
            )


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a finite number")


_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode


def _parse(line: bytes) -> Request | RpcError:
    try:
        message = _decode(line.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        return RpcError(jsonrpc.PARSE_ERROR, f"not JSON: {error}")
    match message:
        case {"jsonrpc": "2.0", "method": str(method)}:
            number = message.get("id")
            if isinstance(number, str | None) or (type(number) is int and 0 <= number < 1 << 64):
                return Request(number, method, message.get("params"))
    return RpcError(
        jsonrpc.PARSE_ERROR,
        'not a request: expected {"jsonrpc": "2.0", "method": ...}, '
        "with an id that is a string or an unsigned integer",
    )

"""Serves connections. Whatever a client does, it can delay only its own answers."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Mapping
from typing import Any

from duckboard.agent.rpc.routes import Connection, Route
from duckboard.agent.rpc.states import StateFeed
from duckboard.errors import Fault
from duckboard.protocol import jsonrpc
from duckboard.protocol.message import Message
from duckboard.protocol.params import Enable, Hello, Subscribe
from duckboard.protocol.requests import Id, Request, RequestReader, RpcError

log = logging.getLogger(__name__)
MAX_CONNECTIONS = 128
_STOPS = ("robot.stop", "robot.relax", "robot.rest", "robot.shutdown")
_TO_STOP_S = 2
_AFTER_STOP_S = 30  # its client may follow the robot until it lies, and its torque is off
# Past either, a connection is not read until it has been answered. Both hold 30 s of requests at
# 50 Hz, so that a stop is still heard behind the slowest load.
_MAX_WAITING = 2048
_MAX_WAITING_BYTES = 256 * 1024
_MAX_UNSENT_BYTES = 64 * 1024  # past this a subscriber loses frames
_MAX_NAME_CHARS = 64  # a client's name goes out with every frame
_CHUNK_BYTES = 4096  # between two chunks, other connections get their turn

Turn = bytes | tuple[Id, Route, Any]


class Server:
    def __init__(self, routes: Mapping[str, Route], feed: StateFeed) -> None:
        self._routes, self._feed = routes, feed
        self._connections = 0

    def make_protocol(self) -> asyncio.Protocol:
        return _DrainingProtocol(asyncio.StreamReader(), self._serve)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # asyncio would log a traceback for each connection that is open at shutdown.
        with contextlib.suppress(asyncio.CancelledError):
            if self._connections < MAX_CONNECTIONS:
                await self._serve_fully(reader, writer)
            else:
                await self._serve_a_stop(reader, writer)
        writer.close()

    async def _serve_fully(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._connections += 1
        try:
            await _Conversation(self._routes, self._feed, writer).converse(reader)
        finally:
            self._connections -= 1

    async def _serve_a_stop(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """A connection past the limit gets a moment in which it may stop the robot."""
        try:
            async with asyncio.timeout(_TO_STOP_S) as deadline:
                await _Conversation(self._routes, self._feed, writer, deadline).converse(reader)
        except TimeoutError:
            writer.write(_too_many().encode())


def _too_many() -> RpcError:
    message = f"too many connections: the agent serves {MAX_CONNECTIONS}, and past that only a stop"
    return RpcError(jsonrpc.TOO_MANY_CONNECTIONS, message)


def _is_stop(method: str, params: object) -> bool:
    return method in _STOPS or (
        isinstance(params, Enable) and params.on is False and not params.toggle
    )


class _DrainingProtocol(asyncio.StreamReaderProtocol):
    """Reads what a client sent before it hung up, which may be a stop.

    asyncio drops that when a write to the client fails.
    """

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._descriptor = transport.get_extra_info("socket").fileno()
        super().connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        with contextlib.suppress(OSError):
            if exc and (unread := os.read(self._descriptor, _MAX_WAITING_BYTES)):
                self.data_received(unread)
        super().connection_lost(None)


class _Conversation:
    def __init__(
        self,
        routes: Mapping[str, Route],
        feed: StateFeed,
        writer: asyncio.StreamWriter,
        stop_by: asyncio.Timeout | None = None,
    ) -> None:
        """With `stop_by`, it takes nothing else until it has taken a stop."""
        self._stop_by = stop_by
        self._routes, self._feed, self._writer = routes, feed, writer
        self._turns: asyncio.Queue[Turn | None] = asyncio.Queue(_MAX_WAITING)
        self._name: str | None = None
        self._connection = Connection()

    async def converse(self, reader: asyncio.StreamReader) -> None:
        try:
            await asyncio.gather(self._listen(reader), self._answer())
        finally:
            self._feed.unsubscribe(self._send_state)
            self._connection.close()

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        requests = RequestReader()
        ended, waiting_bytes = False, 0
        while not ended:
            chunk = await reader.read(_CHUNK_BYTES)
            ended = not chunk
            for request in requests.feed(chunk or b"\n"):
                if turn := self._receive(request):
                    await self._turns.put(turn)
            waiting_bytes = 0 if self._turns.empty() else waiting_bytes + len(chunk)
            if waiting_bytes > _MAX_WAITING_BYTES:
                await self._turns.join()
            elif len(chunk) == _CHUNK_BYTES:
                await asyncio.sleep(0)
        await self._turns.put(None)

    def _receive(self, request: Request | RpcError) -> Turn | None:
        if isinstance(request, RpcError):
            return request.encode()
        try:
            if not (route := self._routes.get(request.method)):
                raise RpcError(jsonrpc.UNKNOWN_METHOD, f"unknown method {request.method!r:.80}")
            params = route.parse(request.params)
            if self._stop_by:
                if not _is_stop(request.method, params):
                    raise _too_many()
                if not self._stop_by.expired():
                    self._stop_by.reschedule(asyncio.get_running_loop().time() + _AFTER_STOP_S)
                self._stop_by = None
            if isinstance(params, Hello):
                self._name = params.client and params.client[:_MAX_NAME_CHARS]
            elif request.method in ("robot.move", "robot.stop"):
                self._feed.mover = self._name
            if not route.on_arrival:
                return request.id, route, params
            result = route.call(params, self._connection)
        except RpcError as error:
            return None if request.id is None else error.encode(request.id)
        return None if request.id is None else jsonrpc.encode(id=request.id, result=result)

    async def _answer(self) -> None:
        while (turn := await self._turns.get()) is not None:
            line = turn if isinstance(turn, bytes) else await self._carry_out(*turn)
            if line and not self._writer.is_closing():
                self._writer.write(line)
                with contextlib.suppress(OSError):
                    await self._writer.drain()
            self._turns.task_done()

    async def _carry_out(self, request_id: Id, route: Route, params: object) -> bytes | None:
        try:
            result = route.call(params, self._connection)
            answer = result if isinstance(result, Message) else await result
            line = jsonrpc.encode(id=request_id, result=answer)
        except Fault as fault:
            problem = {"code": jsonrpc.INTERNAL_ERROR, "message": str(fault)}
            line = jsonrpc.encode(id=request_id, error={**problem, "data": fault.to_json()})
        except Exception as error:
            log.exception("a request failed")
            line = RpcError(jsonrpc.INTERNAL_ERROR, repr(error)).encode(request_id)
        if isinstance(params, Subscribe):
            self._feed.subscribe(self._send_state, params.hz)
        return None if request_id is None else line

    def _send_state(self, line: bytes) -> None:
        transport = self._writer.transport
        if not transport.is_closing() and transport.get_write_buffer_size() < _MAX_UNSENT_BYTES:
            transport.write(line)

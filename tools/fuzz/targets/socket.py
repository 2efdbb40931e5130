"""What a client sends: lines, requests, each method's params, and the methods that move."""

import functools
import json
from collections.abc import Iterable, Mapping

from msgspec import to_builtins

from duckboard.agent.daemon import Agent, Options
from duckboard.agent.rpc.routes import Route
from duckboard.bodies.fake import FakeBody
from duckboard.bodies.twin.figures import NOMINAL
from duckboard.config.layers import read_config
from duckboard.fit.result import Fit
from duckboard.policy.gate import Gate
from duckboard.protocol import jsonrpc
from duckboard.protocol.requests import Request, RequestReader, RpcError
from duckboard.recording.origin import Origin, Parts
from tools.fuzz.mutators import mutate_value
from tools.fuzz.properties import JSON_WORDS, scratch_folder
from tools.fuzz.ranges import require_in_range

MAX_BYTES = 2048
_PAD = b"\v"  # stands for half a line's limit of spaces, so that short inputs reach the limit
WORDS = (*JSON_WORDS, '"id":', '"params":', "18446744073709551616", "1000", "\n", _PAD)
_EXAMPLES: dict[str, object] = {
    **dict.fromkeys(("slot", "mode", "name", "skill", "client", "path"), "walk"),
    **dict.fromkeys(("text", "button", "data", "digest", "entry_pose", "source"), "text"),
    **dict.fromkeys(("on", "toggle", "active", "chain", "overridden"), True),
    **dict.fromkeys(("keep", "allow_mismatch", "trial"), False),
    **{name: [0, 0.5, 0] for name in ("command", "unwind")},
    **{name: {"falls": 1} for name in ("tallies", "highs", "lows")},
    "ids": [10, 11],
    "fit": to_builtins(
        Fit(figures=NOMINAL.with_joint("right_knee", strength=0.4), good=True, walked_s=30)
    ),
    "origin": to_builtins(Origin(body="bus", parts=Parts(calibration={"imu": (1, 2)}))),
}
mutate = mutate_value


def seeds() -> list[bytes]:
    lines = []
    for number, (name, route) in enumerate(_routes().items()):
        params = {key: _EXAMPLES.get(key, 1) for key in route.params.__struct_fields__}
        lines.append(jsonrpc.encode(id=number, method=name, params=params))
        route.parse(json.loads(lines[-1])["params"])  # a refused seed would reach no further
    return [*lines, _PAD * 2 + lines[0] + jsonrpc.encode(id="a", method="robot.stop")]


def check(data: bytes) -> None:
    stream = data.replace(_PAD, b" " * (jsonrpc.MAX_LINE_BYTES // 2), 3) + b"\n"
    requests = _read([stream])
    lines = stream.split(b"\n")
    assert len(requests) == sum(len(x) > jsonrpc.MAX_LINE_BYTES or bool(x.strip()) for x in lines)
    size = 1 + len(stream) // 7
    in_pieces = _read(stream[at : at + size] for at in range(0, len(stream), size))
    assert list(map(_outline, in_pieces)) == list(map(_outline, requests))
    for request in requests:
        answer = request.encode() if isinstance(request, RpcError) else _answer(request)
        assert answer.index(b"\n") == len(answer) - 1
        assert json.loads(answer)["id"] == getattr(request, "id", None)


def _read(chunks: Iterable[bytes]) -> list[Request | RpcError]:
    reader = RequestReader()
    return [request for chunk in chunks for request in reader.feed(chunk)]


def _outline(request: Request | RpcError) -> object:
    return request.code if isinstance(request, RpcError) else (request.id, request.method)


def _answer(request: Request) -> bytes:
    route = _routes().get(request.method, _routes()["robot.look"])
    try:
        params = route.parse(request.params)
        require_in_range(params)
        return jsonrpc.encode(id=request.id, result=route.on_arrival and route.handler(params))
    except RpcError as error:
        if error.code != jsonrpc.INVALID_PARAMS:
            raise
        return error.encode(request.id)


@functools.cache
def _routes() -> Mapping[str, Route]:
    folder = scratch_folder("agent")
    options = Options(folder / "robotd.toml", folder, folder)
    return Agent(read_config(options.config_file), FakeBody(), Gate(), options).routes

"""Untrained policies with seeded weights: real ONNX, for the demo, benchmarks and self-tests."""

import math
import random
import struct
from collections.abc import Sequence
from pathlib import Path

from duckboard.model.metadata import HOME, JOINT_ORDER
from duckboard.model.protobuf import encode
from duckboard.policy.contract import ACTIONS, OBSERVATION, STATE_INPUTS, STATE_OUTPUTS
from duckboard.robot import ACTION_WIDTH, OBSERVATION_WIDTH

SYNTHETIC_KEY = "duckboard.synthetic"
_IR_VERSION, _OPSET = 6, 11  # every usable runtime opens these
_ACTION_GAIN = 0.1  # small actions, which stay small when they are fed back
_FLOAT, _INT, _INTS = 1, 2, 7  # onnx.proto's tensor and attribute types


def write_synthetic(
    path: Path,
    *,
    seed: int = 0,
    observation_width: int = OBSERVATION_WIDTH,
    recurrent: bool = False,
    hidden: Sequence[int] = (32,),
    marked: bool = True,
) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(synthetic_model(seed, observation_width, recurrent, hidden, marked))
    return path


def synthetic_model(
    seed: int = 0,
    observation_width: int = OBSERVATION_WIDTH,
    recurrent: bool = False,
    hidden: Sequence[int] = (32,),
    marked: bool = True,
) -> bytes:
    """Dense layers with ELU. In a recurrent model, the first hidden layer is an LSTM."""
    graph = Graph(seed)
    graph.ports([OBSERVATION], [ACTIONS], [1, observation_width], [1, ACTION_WIDTH])
    value, width = OBSERVATION, observation_width
    for index, size in enumerate(hidden):
        if recurrent and index == 0:
            value = graph.lstm(value, width, size)
        else:
            graph.dense(value, f"sum{index}", width, size)
            graph.node("Elu", [f"sum{index}"], [value := f"layer{index}"])
        width = size
    graph.dense(value, ACTIONS, width, ACTION_WIDTH, _ACTION_GAIN)
    return graph.model(marked)


def integer_option(name: str, value: int) -> bytes:
    return encode((1, name), (3, value), (20, _INT))


class Graph:
    """The fields of a GraphProto, numbered as in onnx.proto."""

    def __init__(self, seed: int = 0) -> None:
        self.fields: list[tuple[int, str | bytes]] = [(2, "synthetic")]
        self._random = random.Random(seed)

    def model(self, marked: bool = True) -> bytes:
        metadata = {
            "joint_names": ",".join(JOINT_ORDER),
            "default_joint_pos": ",".join(f"{angle:.3f}" for angle in HOME),
            **({SYNTHETIC_KEY: "true"} if marked else {}),
        }
        return encode(
            (1, _IR_VERSION),
            (2, "duckboard"),
            (7, encode(*self.fields)),
            (8, encode((2, _OPSET))),
            *((14, encode((1, key), (2, text))) for key, text in metadata.items()),
        )

    def ports(
        self, inputs: Sequence[str], outputs: Sequence[str], shape: list[int], out_shape: list[int]
    ) -> None:
        for number, names, sizes in ((11, inputs, shape), (12, outputs, out_shape)):
            dimensions = encode(*((1, encode((1, size))) for size in sizes))
            kind = encode((1, encode((1, _FLOAT), (2, dimensions))))
            self.fields += [(number, encode((1, name), (2, kind))) for name in names]

    def node(self, operator: str, inputs: list[str], outputs: list[str], *options: bytes) -> None:
        names = [*((1, name) for name in inputs), *((2, name) for name in outputs)]
        self.fields.append((1, encode(*names, (4, operator), *((5, one) for one in options))))

    def dense(self, value: str, result: str, width: int, size: int, gain: float = 1) -> None:
        weights = self._weights(f"{result}.weights", [width, size], gain / math.sqrt(width))
        bias = self._weights(f"{result}.bias", [size], gain / 10)
        self.node("Gemm", [value, weights, bias], [result])

    def lstm(self, value: str, width: int, size: int) -> str:
        self.ports(STATE_INPUTS, STATE_OUTPUTS, [1, 1, size], [1, 1, size])
        first_axis = encode((1, "axes"), (8, 0), (20, _INTS))
        gates = self._weights("lstm.input", [1, 4 * size, width], 1 / math.sqrt(width))
        loop = self._weights("lstm.recurrence", [1, 4 * size, size], 1 / math.sqrt(size))
        self.node("Unsqueeze", [value], ["sequence"], first_axis)
        self.node(
            "LSTM",
            ["sequence", gates, loop, "", "", *STATE_INPUTS],
            ["", *STATE_OUTPUTS],
            integer_option("hidden_size", size),
        )
        self.node("Squeeze", [STATE_OUTPUTS[0]], ["memory"], first_axis)
        return "memory"

    def _weights(self, name: str, shape: list[int], bound: float) -> str:
        values = [self._random.uniform(-bound, bound) for _ in range(math.prod(shape))]
        return self.constant(name, shape, values)

    def constant(self, name: str, shape: Sequence[int], values: Sequence[float]) -> str:
        raw = struct.pack(f"<{len(values)}f", *values)
        sizes = ((1, size) for size in shape)
        self.fields.append((5, encode(*sizes, (2, _FLOAT), (8, name), (9, raw))))
        return name

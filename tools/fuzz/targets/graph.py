"""A model's nodes, as the gate searches them for a normaliser, a final clip and sampling."""

import contextlib

import numpy as np
import onnx
from onnx import helper, numpy_helper

from duckboard.model.errors import PolicyFault
from duckboard.model.file import parse_model
from duckboard.model.graph import graph_ends, random_operators
from tools.fuzz.mutators import mutate_field
from tools.fuzz.properties import scratch_folder

MAX_BYTES = 1024
WORDS = (
    *("obs", "actions", "Clip", "Dropout", "Constant", "Identity", "Sub", "Bernoulli"),
    *("min", "max", "value", "value_float", "low", "high"),
)
mutate = mutate_field


def seeds() -> list[bytes]:
    def model(*nodes: onnx.NodeProto, **tensors: np.generic) -> bytes:
        stored = [numpy_helper.from_array(np.array(v), name) for name, v in tensors.items()]
        ends = ([onnx.ValueInfoProto(name=name)] for name in ("obs", "actions"))
        graph = helper.make_graph(nodes, "", next(ends), next(ends), stored)
        return bytes(helper.make_model(graph).SerializeToString())

    node, half = helper.make_node, numpy_helper.from_array(np.array(0.5, np.float16))
    return [
        model(node("Clip", ["obs"], ["actions"], min=-1.0, max=1.0)),
        model(
            node("Sub", ["obs", "low"], ["centred"]),
            node("Constant", [], ["high"], value_float=1.0),
            node("Clip", ["centred", "low", "high"], ["clipped"]),
            node("Identity", ["clipped"], ["actions"]),
            low=np.float64(-1),
        ),
        model(
            node("Constant", [], ["ratio"], value=half),
            node("Dropout", ["obs", "ratio", "training"], ["actions"]),
            training=np.bool_(True),
        ),
    ]


def check(data: bytes) -> None:
    # The header's target judges what is refused. Once a model is read, nothing here may raise.
    model = None
    with contextlib.suppress(PolicyFault):
        model = parse_model(data, scratch_folder("graph") / "policy.onnx")
    if model:
        assert set(random_operators(model)) <= model.header.operators
        assert graph_ends(model).clip is None or b"Clip" in data

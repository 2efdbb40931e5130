"""A sound policy made unsound. What harms onnxruntime waits for a walk, which no warm-up does."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.support.models import constant, node, port


def magnified(source, target, factor):
    model = onnx.load(source)
    graph, output = model.graph, model.graph.output[0].name
    for each in graph.node:
        each.output[:] = ["sound" if name == output else name for name in each.output]
    graph.initializer.append(constant("factor", factor))
    graph.node.append(node("Mul", ["sound", "factor"], [output]))
    onnx.save(model, target)
    return target


def hangs_when_walking(source, target):
    flag = TensorProto.BOOL
    body = helper.make_graph(
        [node("Identity", ["go"], ["go_on"]), node("Tanh", ["before"], ["after"])],
        "body",
        [port("turn", [], TensorProto.INT64), port("go", [], flag), port("before", [1])],
        [port("go_on", [], flag), port("after", [1])],
    )
    nodes = [node("Loop", ["t.size", "t.true", "t.zero"], ["t.result"], body=body)]
    return _with_trouble(source, target, nodes, 1e18)


def bloats_when_walking(source, target, floats):
    nodes = [
        node("Expand", ["t.zero", "t.size"], ["t.big"]),
        node("ReduceMax", ["t.big"], ["t.result"]),
    ]
    return _with_trouble(source, target, nodes, floats)


def _with_trouble(source, target, nodes, size):
    """`nodes` make a zero, `t.result`, from `t.size`: 1 at rest, and `size` when walking."""
    model = onnx.load(source)
    graph, output = model.graph, model.graph.output[0].name
    for each in graph.node:
        each.output[:] = ["t.actions" if name == output else name for name in each.output]
    constants = {"zero": [0], "one": [1], "slow": 0.1, "much": [size]}
    graph.initializer.extend(constant(f"t.{name}", value) for name, value in constants.items())
    graph.initializer.extend([constant("t.vx", 48, np.int64), constant("t.true", True, bool)])
    graph.node.extend(
        [
            node("Gather", ["obs", "t.vx"], ["t.speed"], axis=1),
            node("Greater", ["t.speed", "t.slow"], ["t.walking"]),
            node("Where", ["t.walking", "t.much", "t.one"], ["t.amount"]),
            node("Cast", ["t.amount"], ["t.size"], to=TensorProto.INT64),
            *nodes,
            node("Add", ["t.actions", "t.result"], [output]),
        ]
    )
    onnx.save(model, target)
    return target

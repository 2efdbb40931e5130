"""What a model's nodes show of its export, read without onnxruntime. Numbers are onnx.proto's."""

import contextlib
import math
import struct
from collections import defaultdict

from msgspec import Struct

from duckboard.model.file import Model
from duckboard.model.protobuf import Field, Malformed, Reader, TooComplex

_SAMPLERS = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial"),
}
_KEEP_VALUES = {"Identity", "Cast", "CastLike", "Squeeze", "Unsqueeze", "Reshape", "Flatten"}
_SHIFT_OR_SCALE = {"Sub", "Add", "Div", "Mul"}
_FORMATS = {1: "<f", 6: "<i", 7: "<q", 9: "<?", 10: "<e", 11: "<d"}  # by a tensor's data type

Message = defaultdict[int, list[Field]]


class GraphEnds(Struct, frozen=True):
    normaliser: bool = False
    """The observation is first shifted or scaled. One folded into the weights does not show."""
    clip: tuple[float, float] | None = None
    """The bounds of a Clip on the actions. An open or computed side is infinite."""


class _Node(Struct):
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Message]


def graph_ends(model: Model) -> GraphEnds:
    with contextlib.suppress(Malformed, TooComplex):
        graph = _Graph(model.content)
        return GraphEnds(graph.begins_with_normaliser(), graph.final_clip())
    return GraphEnds()


def random_operators(model: Model) -> tuple[str, ...]:
    """A Dropout samples only if it was exported in training mode."""
    found = sorted(model.header.operators & _SAMPLERS)
    if "Dropout" in model.header.operators:
        with contextlib.suppress(Malformed, TooComplex):
            if _Graph(model.content).drops_out():
                found.append("Dropout")
    return tuple(found)


class _Graph:
    def __init__(self, data: bytes) -> None:
        self._data, self._reader = data, Reader(data)
        graph = self._message(*self._message(Field(0, 0, 0, payload=slice(0, len(data))))[7])
        self._nodes = [self._node(self._message(each)) for each in graph[1]]
        self._makers = {name: node for node in self._nodes for name in node.outputs}
        self._tensors = {self._text(t[8]): t for t in map(self._message, graph[5])}
        self._outputs = [self._text(self._message(each)[1]) for each in graph[12]]

    def begins_with_normaliser(self) -> bool:
        raw = {"obs"}
        for node in self._nodes:
            if raw.isdisjoint(node.inputs):
                continue
            if node.operator in _SHIFT_OR_SCALE | {"BatchNormalization"}:
                return True
            if node.operator in _KEEP_VALUES | {"Clip"}:
                raw.update(node.outputs)
        return False

    def final_clip(self) -> tuple[float, float] | None:
        actions = self._outputs[0] if len(self._outputs) == 1 else "actions"
        node = self._makers.get(self._source(actions))
        if not node or node.operator != "Clip":
            return None
        low, high = self._bound(node, 1, "min"), self._bound(node, 2, "max")
        return -math.inf if low is None else low, math.inf if high is None else high

    def drops_out(self) -> bool:
        """Its inputs are the data, the ratio and `training_mode`."""
        dropouts = (n.inputs for n in self._nodes if n.operator == "Dropout" and n.inputs[2:])
        return any(self._scalar(each[2]) and self._scalar(each[1]) != 0 for each in dropouts)

    def _bound(self, node: _Node, place: int, attribute: str) -> float | None:
        """An attribute up to opset 10, and an input since."""
        if attribute in node.attributes:
            return self._float(node.attributes[attribute][2])
        return self._scalar(node.inputs[place]) if node.inputs[place:] else None

    def _source(self, name: str) -> str:
        # Nodes are stored in the order that they run in, so one pass back follows a chain.
        for node in reversed(self._nodes):
            if name in node.outputs and node.operator in _KEEP_VALUES and node.inputs:
                name = node.inputs[0]
        return name

    def _scalar(self, name: str) -> float | None:
        tensor, node = self._tensors.get(name := self._source(name)), self._makers.get(name)
        if node and "value_float" in node.attributes:
            return self._float(node.attributes["value_float"][2])
        if node and node.operator == "Constant" and "value" in node.attributes:
            tensor = self._message(*node.attributes["value"][5])
        if not tensor:
            return None
        layout = _FORMATS.get(tensor[2][0].integer or 0 if tensor[2] else 0)
        # raw_data, float_data, double_data, and int32_data, in which a bool takes one byte.
        for field in (*tensor[9], *tensor[4], *tensor[10], *tensor[5]):
            if layout and field.payload:
                with contextlib.suppress(struct.error):
                    return float(struct.unpack(layout, self._data[field.payload])[0])
        return None

    def _float(self, fields: list[Field]) -> float | None:
        ends = [each.end for each in fields if each.end - each.start == 5]  # a tag, and four bytes
        return struct.unpack_from("<f", self._data, ends[0] - 4)[0] if ends else None

    def _node(self, node: Message) -> _Node:
        inputs, outputs = ([self._text([each]) for each in node[number]] for number in (1, 2))
        attributes = {self._text(each[1]): each for each in map(self._message, node[5])}
        return _Node(self._text(node[4]), inputs, outputs, attributes)

    def _message(self, *parts: Field) -> Message:
        message: Message = defaultdict(list)
        for part in parts:
            for field in self._reader.fields(part.payload) if part.payload else ():
                message[field.number].append(field)
        return message

    def _text(self, fields: list[Field]) -> str:
        return self._reader.text(fields[-1].payload) if fields else ""

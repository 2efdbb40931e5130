import math

import pytest
from onnx import TensorProto, helper

from duckboard.model.file import read_model
from duckboard.model.graph import GraphEnds, graph_ends
from tests.support.models import WEIGHTS, constant, node, save

TENSORS = [constant("w", WEIGHTS), constant("low", -1.5), constant("mean", [0.0] * 61)]
HIGH = node("Constant", [], ["high"], value=helper.make_tensor("", TensorProto.FLOAT, [], [2]))


def ends(tmp_path, *nodes):
    return graph_ends(read_model(save(tmp_path / "a.onnx", nodes, tensors=TENSORS)))


@pytest.mark.parametrize(
    ("last", "clip"),
    [
        (node("Clip", ["raw", "low", "high"], ["end"]), (-1.5, 2)),
        (node("Clip", ["raw", "", "high"], ["end"]), (-math.inf, 2)),
        (node("Clip", ["raw"], ["end"], min=-1.0, max=0.0), (-1, 0)),
        (node("Tanh", ["raw"], ["end"]), None),
    ],
)
def test_a_final_clip_is_found_with_its_bounds(tmp_path, last, clip):
    first, rename = node("MatMul", ["obs", "w"], ["raw"]), node("Identity", ["end"], ["actions"])
    assert ends(tmp_path, HIGH, first, last, rename) == GraphEnds(False, clip)


def test_a_normaliser_is_found_behind_a_clip_of_the_observation(tmp_path):
    nodes = node("Clip", ["obs", "low"], ["a"]), node("Sub", ["a", "mean"], ["b"])
    assert ends(tmp_path, *nodes, node("MatMul", ["b", "w"], ["actions"])) == GraphEnds(True, None)

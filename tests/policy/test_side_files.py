from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from duckboard.files import MIB
from duckboard.model.errors import OversizedPolicy, SideFileFault
from duckboard.model.file import read_model
from duckboard.paths import Root
from duckboard.policy.network import open_network
from tests.support import models
from tests.support.models import WEIGHTS, constant, node, port, side_tensor

DATA = WEIGHTS.tobytes()
PRODUCT = node("MatMul", ["obs", "w"], ["actions"])


def in_an_initializer(path, tensor):
    return models.linear(path, tensor)


def in_an_attribute(path, tensor):
    return models.save(path, [node("Constant", [], ["w"], value=tensor), PRODUCT])


def in_a_subgraph(path, tensor):
    product = node("MatMul", ["obs", "w"], ["out"])
    branch = helper.make_graph([product], "branch", [], [port("out", [1, 14])], [tensor])
    choice = node("If", ["true"], ["actions"], then_branch=branch, else_branch=branch)
    return models.save(path, [choice], tensors=[constant("true", True, bool)])


def in_a_function(path, tensor):
    nodes = [node("Constant", [], ["w"], value=tensor), PRODUCT]
    opsets = [helper.make_opsetid("", 17)]
    function = helper.make_function("duck", "Act", ["obs"], ["actions"], nodes, opsets)
    call = node("Act", ["obs"], ["actions"], domain="duck")
    return models.save(path, [call], opsets={"": 17, "duck": 1}, functions=[function])


def in_a_sparse_initializer(path, tensor):
    tensor.dims[:] = [WEIGHTS.size]
    indices = constant("indices", range(WEIGHTS.size), np.int64)
    sparse = onnx.load(models.save(path, [PRODUCT]))
    sparse.graph.sparse_initializer.append(helper.make_sparse_tensor(tensor, indices, (61, 14)))
    path.write_bytes(sparse.SerializeToString())
    return path


PLACES = [in_an_initializer, in_an_attribute, in_a_subgraph, in_a_function, in_a_sparse_initializer]


@pytest.mark.parametrize("build", PLACES)
def test_weights_come_from_the_models_folder_and_count_in_its_digest(
    gate, model, tmp_path, monkeypatch, build
):
    build(model, side_tensor("w.data"))
    (model.parent / "w.data").write_bytes(DATA)
    (tmp_path / "w.data").write_bytes(bytes(len(DATA)))
    monkeypatch.chdir(tmp_path)
    verdict = gate.validate(model.relative_to(tmp_path))
    assert verdict.side_files == ("w.data",)
    actions = open_network(verdict).step(np.ones(61))
    np.testing.assert_allclose(actions, WEIGHTS.sum(axis=0), atol=1e-5)

    (model.parent / "w.data").write_bytes((2 * WEIGHTS).tobytes())
    assert read_model(model).digest != verdict.digest


@pytest.mark.parametrize("build", PLACES)
@pytest.mark.parametrize("location", ["../w.data", "..\\w.data", "{}/w.data", "link", "up/w.data"])
def test_weights_outside_the_folder_are_refused(model, tmp_path, build, location):
    build(model, side_tensor(location.format(tmp_path)))
    (tmp_path / "w.data").write_bytes(DATA)
    (model.parent / "link").symlink_to("../w.data")
    (model.parent / "up").symlink_to("..")
    with pytest.raises(SideFileFault, match="not inside the model's folder"):
        read_model(model)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (DATA + b"more", "is 3,420 bytes, expected 3,416: it is another model's"),
        (DATA[:-4], "is 3,412 bytes, expected 3,416: it is cut off"),
        (b"version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer"),
        (None, "side file w.data, which is missing"),
    ],
    ids=["longer", "shorter", "pointer", "missing"],
)
def test_a_side_file_must_end_where_its_last_tensor_does(model, content, message):
    models.linear(model, side_tensor("w.data"))
    if content is not None:
        (model.parent / "w.data").write_bytes(content)
    with pytest.raises(SideFileFault, match=message):
        read_model(model)


@pytest.mark.parametrize(
    "tensor",
    [side_tensor(name) for name in ("", ".", "a\0b", "x" * 5000, "loop", "C:w.data")]
    + [side_tensor("w.data", offset=offset) for offset in (-4, "1e3", "9" * 5000, 2**63)],
    ids=range(10),
)
def test_a_nonsensical_place_is_a_fault_of_the_file(model, tensor):
    models.linear(model, tensor)
    (model.parent / "w.data").write_bytes(DATA)
    (model.parent / "loop").symlink_to("loop")
    with pytest.raises(SideFileFault):
        read_model(model)


@pytest.mark.parametrize(("size", "tensors"), [(64 * MIB, 1), (MIB, 65)])
def test_side_files_count_towards_the_size_limit(model, size, tensors):
    overlapping = [side_tensor("w.data", f"w{index}", length=size) for index in range(tensors)]
    models.save(model, [PRODUCT], tensors=overlapping)
    with (model.parent / "w.data").open("wb") as file:
        file.truncate(size)
    with pytest.raises(OversizedPolicy, match="64 MiB with its side files"):
        read_model(model)


def test_a_download_cache_that_links_both_files_is_accepted(model, tmp_path):
    models.linear(tmp_path / "blobs/1a", side_tensor("w.data"))
    (tmp_path / "blobs/2b").write_bytes(DATA)
    model.parent.mkdir()
    model.symlink_to("../blobs/1a")
    (model.parent / "w.data").symlink_to("../blobs/2b")
    assert read_model(model).side_files == ("w.data",)


def test_on_a_mounted_card_absolute_links_stay_on_the_card(gate, tmp_path):
    models.linear(tmp_path / "sets/v1/walk.onnx", side_tensor("w.data"))
    (tmp_path / "sets/v1/w.data").write_bytes(DATA)
    (tmp_path / "current").symlink_to("/sets/v1")
    verdict = gate.validate(Path("/current/walk.onnx"), root=Root(tmp_path))
    assert verdict.path == Path("/current/walk.onnx")
    assert open_network(verdict).digest == read_model(tmp_path / "sets/v1/walk.onnx").digest

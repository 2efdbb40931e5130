"""A model's bytes, with side files beside it. The protobuf library is the second opinion."""

import functools
import re
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from duckboard.model import metadata
from duckboard.model.declarations import DEFAULT_USE, contradictions, read_declared
from duckboard.model.errors import PolicyFault
from duckboard.model.file import Model, parse_model
from duckboard.model.graph import graph_ends
from duckboard.model.header import DEFAULT_DOMAIN, read_header
from duckboard.model.protobuf import encode
from duckboard.model.side_files import MAX_MODEL_BYTES
from duckboard.policy import versions
from duckboard.policy.synthetic import synthetic_model
from tools.fuzz.mutators import mutate_field
from tools.fuzz.properties import require_clear, scratch_folder

MAX_BYTES = 4096
WORDS = (
    *("location", "offset", "length", "w.data", "sub/w.data", "../outside", "link", "loop", "sub"),
    *("C:\\", "/", ".", "\0", "ai.onnx", "ai.onnx.ml", "joint_names", "default_joint_pos", "nan"),
    *(
        "mouth",
        "LSTM",
        "<html",
        ".onnx",
        b"\x70\x01",
        b"\xff" * 9 + b"\x01",
        b"\x80\x80\x80\x80\x10",
    ),
)
_WEIGHTS, _SECRET = bytes(range(16)), b"outside a folder"
mutate = mutate_field


def seeds() -> list[bytes]:
    def tensor(location: str, **place: str) -> bytes:
        pairs = {"location": location, **place}.items()
        return encode((1, 4), (2, 1), *((13, encode((1, k), (2, v))) for k, v in pairs), (14, 1))

    def model(graph: bytes, *more: tuple[int, bytes]) -> bytes:
        return encode((1, 8), (7, graph), (8, encode((1, "ai.onnx"), (2, 17))), *more)

    whole = tensor("w.data", offset="0", length="16")
    branch = encode((4, "If"), (5, encode((6, encode((5, whole))))))
    function = encode((7, encode((4, "Constant"), (5, encode((5, tensor("sub/w.data")))))))
    return [
        synthetic_model(observation_width=1, hidden=(1,), recurrent=True),
        *(model(encode((5, tensor(name)))) for name in ("w.data", "link", "loop", "../outside")),
        model(encode((1, branch), (15, encode((1, whole)))), (25, function)),
        *(b"PK\x03\x04data.pkl", b"version https://git-lfs", b"<html>", b"../a.onnx", b"{}"),
    ]


def check(data: bytes) -> None:
    try:
        model = parse_model(data, _model_path())
        _require_whole(model, data)
        _require_agreement(model)
        metadata.export_warnings(model.header, recurrent=False)
        contradictions(read_declared(model), DEFAULT_USE)
        graph_ends(model)
        versions.stock_warning(model.header)
        versions.require_stamps(model, "1.23.2")
    except PolicyFault as fault:
        require_clear(fault)


def _require_whole(model: Model, data: bytes) -> None:
    def no_fetch(place: object) -> memoryview:
        raise AssertionError(f"a tensor is still in a side file: {place}")

    assert re.fullmatch("[0-9a-f]{64}", model.digest)
    assert len(model.content) <= MAX_MODEL_BYTES
    assert model.side_files or model.content == data
    assert _SECRET in data or _SECRET not in model.content
    assert read_header(model.content, no_fetch) == (model.header, model.content)


def _require_agreement(model: Model) -> None:
    try:
        proto = onnx.ModelProto.FromString(model.content)
    except DecodeError:
        return  # onnxruntime will refuse it too
    assert proto.HasField("graph")
    assert proto.ir_version % 2**64 == model.header.ir_version % 2**64
    stamps = [each.version for each in proto.opset_import if each.domain in ("", DEFAULT_DOMAIN)]
    assert max([0, *stamps]) <= model.header.opsets.get(DEFAULT_DOMAIN, 0)
    for key, value in {each.key: each.value for each in proto.metadata_props}.items():
        if isinstance(key, str) and isinstance(value, str) and key.isascii():  # else not UTF-8
            assert model.header.metadata[key] == value
    _require_no_side_tensor(proto.graph)


def _require_no_side_tensor(graph: onnx.GraphProto) -> None:
    tensors = [*graph.initializer, *(each.values for each in graph.sparse_initializer)]
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        tensors += [attribute.t, *attribute.tensors]
        for inner in (attribute.g, *attribute.graphs):
            _require_no_side_tensor(inner)
    assert all(each.data_location != onnx.TensorProto.EXTERNAL for each in tensors)


@functools.cache
def _model_path() -> Path:
    folder = scratch_folder("model")
    (folder / "sub").mkdir()
    for name in ("w.data", "sub/w.data"):
        (folder / name).write_bytes(_WEIGHTS)
    (folder.parent / "outside").write_bytes(_SECRET)
    (folder / "link").symlink_to("../outside")
    (folder / "loop").symlink_to("loop")
    return folder / "policy.onnx"

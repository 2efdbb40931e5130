import collections
import gzip
import hashlib
import os
import pickle
from pathlib import Path

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duckboard.files import MIB
from duckboard.model.errors import (
    MissingPolicy,
    NotAModel,
    OversizedPolicy,
    PolicyFault,
    UnreadablePolicy,
)
from duckboard.model.file import parse_model, read_model
from duckboard.model.protobuf import encode
from duckboard.policy.synthetic import synthetic_model, write_synthetic
from tests.support import models

GOOD = synthetic_model(recurrent=True, hidden=(1,))
NOWHERE = Path("/nonexistent/walk.onnx")
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 793007\n"


def test_the_header_agrees_with_the_onnx_package(model):
    models.linear(model, ir_version=9, opsets={"ai.onnx": 19, "ai.onnx.ml": 3}, metadata={"é": "1"})
    read = read_model(model)
    assert (read.header.ir_version, read.header.opsets) == (9, {"ai.onnx": 19, "ai.onnx.ml": 3})
    assert (read.header.metadata, read.header.operators) == ({"é": "1"}, {"MatMul"})
    assert read.digest == hashlib.sha256(model.read_bytes()).hexdigest()


@pytest.mark.parametrize("recurrent", [False, True])
def test_synthetic_policies_are_valid_onnx_and_follow_their_seed(model, recurrent):
    write_synthetic(model, recurrent=recurrent, hidden=(8, 4))
    onnx.checker.check_model(model, full_check=True)
    assert model.read_bytes() == synthetic_model(0, recurrent=recurrent, hidden=(8, 4))
    assert model.read_bytes() != synthetic_model(1, recurrent=recurrent, hidden=(8, 4))


NOT_MODELS = [
    (POINTER, "a Git LFS pointer", "git lfs pull"),
    (b"\xef\xbb\xbf" + POINTER.replace(b"\n", b"\r\n"), "a Git LFS pointer", "git lfs pull"),
    (b"\n\n<!DOCTYPE html>\n<html>", "a saved web page", "/raw/"),
    (b"../v2/walk.onnx\r\n", "text that names another file (../v2/walk.onnx)", "symbolic link"),
    (GOOD[:1000], "a cut-off copy", "again"),
    (GOOD[:13], "a cut-off copy", "again"),
    (GOOD[:1000].ljust(len(GOOD), b"\0"), "a damaged copy", "again"),
    (b"", "an empty file", "free space"),
    (bytes(4096), "starts with zeros", "again"),
    (b"PK\x03\x04" + bytes(26) + b"model_999/data.pkl", "a PyTorch checkpoint", "export"),
    (b"PK\x03\x04" + bytes(26) + b"walk.onnx", "a zip archive", "unpack"),
    (gzip.compress(GOOD), "a gzip archive", "unpack"),
    (pickle.dumps({"weights": 1}), "a Python pickle", "export"),
    (b"\x14\0\0\0ORTM", ".ort format", ".onnx file"),
    (b'{"error": "Unauthorized"}', "Unauthorized", ".onnx file"),
    (b"Entry not found", "text ('Entry not found')", ".onnx file"),
    (b"\x07\x01\x02\x03", "unknown kind (it starts 07 01 02 03)", ".onnx file"),
]


@pytest.mark.parametrize(("content", "what", "fix"), NOT_MODELS, ids=[row[1] for row in NOT_MODELS])
def test_a_file_that_is_no_model_is_named_for_what_it_is(content, what, fix):
    with pytest.raises(NotAModel) as caught:
        parse_model(content, NOWHERE)
    assert what in caught.value.message
    assert fix in caught.value.fix


def test_only_regular_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe.onnx")
    for path in (tmp_path / "pipe.onnx", Path("/dev/zero"), tmp_path):
        with pytest.raises(UnreadablePolicy, match="not a regular file"):
            read_model(path)
    with pytest.raises(MissingPolicy):
        read_model(tmp_path / "absent.onnx")


def test_a_model_over_64_mib_is_refused(tmp_path):
    with (tmp_path / "big.onnx").open("wb") as file:
        file.truncate(64 * MIB + 1)
    with pytest.raises(OversizedPolicy, match="64 MiB"):
        read_model(tmp_path / "big.onnx")


def test_a_flood_of_fields_is_cut_short():
    with pytest.raises(OversizedPolicy, match="200,000 protobuf fields"):
        parse_model(b"\x08\x06" * (32 * MIB), NOWHERE)


def test_endless_nesting_is_cut_short():
    graph = b""
    for _ in range(500):
        graph = encode((1, encode((5, encode((6, graph))))))
    with pytest.raises(OversizedPolicy, match="nested"):
        parse_model(encode((1, 6), (7, graph)), NOWHERE)


def test_damage_gives_a_policy_fault_or_a_header_and_nothing_else():
    reached = collections.Counter()

    # Damage that changes the length is nearly always refused, so with None it only overwrites.
    @settings(max_examples=200)
    @given(st.sampled_from(range(len(GOOD))), st.none() | st.integers(0, 8), st.binary(max_size=12))
    def check(at, dropped, inserted):
        end = at + (len(inserted) if dropped is None else dropped)
        damaged = GOOD[:at] + inserted + GOOD[end:]
        try:
            assert parse_model(damaged, NOWHERE).header.opsets
            reached["read"] += damaged != GOOD
        except PolicyFault:
            assert damaged != GOOD
            reached["refused"] += 1

    check()
    assert min(reached["read"], reached["refused"]) >= 10


def test_a_field_of_the_wrong_wire_type_hides_nothing_that_onnxruntime_would_read():
    opset = encode((1, "ai.onnx.ml"), (2, 99), (1, 0), (2, "text"))
    names = encode((1, "joint_names"), (2, "mouth"), (1, 0), (2, 0))
    header = parse_model(encode((1, 8), (7, b""), (8, opset), (14, names)), NOWHERE).header
    assert (header.opsets, header.metadata) == ({"ai.onnx.ml": 99}, {"joint_names": "mouth"})

"""One model file and its side files, read once, as bytes with a digest. Needs no onnxruntime."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from duckboard.files import MissingFile, OversizedFile, UnreadableFile, read_regular
from duckboard.model.errors import (
    ChangedPolicy,
    MissingPolicy,
    NotAModel,
    OversizedPolicy,
    PolicyFault,
    UnreadablePolicy,
)
from duckboard.model.file_types import COPY_AGAIN, identify
from duckboard.model.header import Header, read_header
from duckboard.model.protobuf import Malformed, TooComplex
from duckboard.model.side_files import MAX_MODEL_BYTES, SideFiles
from duckboard.paths import LIVE, Root

_READ_FAULTS: dict[type[UnreadableFile], type[PolicyFault]] = {
    MissingFile: MissingPolicy,
    OversizedFile: OversizedPolicy,
}


class Model(Struct, frozen=True):
    path: Path
    digest: str
    header: Header
    side_files: tuple[str, ...]
    content: bytes  # whole: the side files' weights are inside
    main_digest: str  # of the file at `path` alone


def read_model(path: Path, root: Root = LIVE) -> Model:
    try:
        data = read_regular(root.locate(path), MAX_MODEL_BYTES)
    except UnreadableFile as fault:
        raise _READ_FAULTS.get(type(fault), UnreadablePolicy).recast(fault, path) from None
    return parse_model(data, path, root)


def read_unchanged(path: Path, digest: str, root: Root = LIVE) -> Model:
    """The very bytes that the gate has examined."""
    model = read_model(path, root)
    if model.digest != digest:
        raise ChangedPolicy(
            "changed after it was checked",
            expected=f"digest {digest}",
            found=f"digest {model.digest}",
            fix="wait until the copy or export has finished, then load it again",
            path=path,
        )
    return model


def parse_model(data: bytes, path: Path, root: Root = LIVE, main_digest: str = "") -> Model:
    """The model whose main file holds `data`. Its side files are read from beside `path`."""
    side_files = SideFiles(path, len(data), root)
    try:
        header, content = read_header(data, side_files.fetch)
    except Malformed as error:
        raise _not_a_model(data, path, error) from None
    except TooComplex as error:
        if identify(data):
            raise _not_a_model(data, path) from None
        raise OversizedPolicy(
            f"has {error}",
            expected="a policy's graph, with tens or hundreds of nodes",
            found=str(error),
            fix="check that this is the right file, or export a simpler graph",
            path=path,
        ) from None
    if not (header.ir_version and header.has_graph and header.opsets):
        raise _not_a_model(data, path)
    side_files.check_lengths()
    names = tuple(sorted(side_files.contents))
    main = bytes.fromhex(main_digest) or hashlib.sha256(data).digest()
    return Model(path, _digest(main, side_files.contents), header, names, content, main.hex())


def _digest(main: bytes, side_files: Mapping[str, bytes]) -> str:
    """One file's SHA-256. With side files, that of all the files' hashes, in order of name."""
    if not side_files:
        return main.hex()
    others = (hashlib.sha256(side_files[name]).digest() for name in sorted(side_files))
    return hashlib.sha256(b"".join((main, *others))).hexdigest()


def _not_a_model(data: bytes, path: Path, error: Malformed | None = None) -> NotAModel:
    def fault(what: str, fix: str, expected: str = "an ONNX model") -> NotAModel:
        found = f"{what}, {len(data):,} bytes"
        message = f"is {what}, not a model"
        return NotAModel(message, expected=expected, found=found, fix=fix, path=path)

    if identity := identify(data):
        return fault(identity.what, identity.fix)
    if path.suffix.lower() == ".data":
        return fault("a side file of weights", "give the .onnx file beside it")
    starts_with_ir_version = data[0] == 0x08 and data[1:2] < b"\x40"
    if not starts_with_ir_version:
        what = f"data of an unknown kind (it starts {data[:8].hex(' ')})"
        return fault(what, "give the path of the exported .onnx file")
    if error is None:
        return fault("a cut-off copy", COPY_AGAIN, "an IR version, a graph and an opset")
    if error.needs_bytes:
        return fault("a cut-off copy", COPY_AGAIN, f"at least {error.needs_bytes:,} bytes")
    return fault(f"a damaged copy (unreadable from byte {error.offset:,})", COPY_AGAIN)

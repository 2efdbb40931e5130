"""What an ONNX file says of itself, read without onnxruntime. Field numbers are onnx.proto's."""

from collections.abc import Callable, Mapping

from msgspec import Struct, field

from duckboard.model.protobuf import Field, Reader, TooComplex, sized_prefix

DEFAULT_DOMAIN = "ai.onnx"
MAX_DEPTH = 100  # protobuf's own limit
MAX_SIDE_TENSORS = 4096

_IR_VERSION, _GRAPH, _OPSET, _METADATA = 1, 7, 8, 14  # of a model
_OPERATOR = 4  # of a node
_RAW_DATA, _EXTERNAL_DATA, _DATA_LOCATION = 9, 13, 14  # of a tensor
# Every way from a model down to a tensor.
_CHILDREN = {
    "model": {_GRAPH: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}

Pieces = list[bytes | memoryview]
# From a tensor's `location`, `offset` and `length` to its bytes.
FetchWeights = Callable[[Mapping[str, str]], memoryview]


class Header(Struct):
    ir_version: int = 0
    has_graph: bool = False
    opsets: dict[str, int] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    operators: set[str] = field(default_factory=set)


def read_header(data: bytes, fetch: FetchWeights) -> tuple[Header, bytes]:
    """The header, and the model with the weights of its side files put inside it.

    onnxruntime is given only those bytes, so it opens no file, and runs what the digest covers.
    """
    walk = _Walk(data, fetch)
    pieces = walk.message("model", slice(0, len(data)), depth=0)
    return walk.header, data if pieces is None else b"".join(pieces)


class _Walk:
    def __init__(self, data: bytes, fetch: FetchWeights) -> None:
        self.header = Header()
        self._view = memoryview(data)
        self._reader = Reader(data)
        self._fetch = fetch
        self._side_tensors = 0

    def message(self, kind: str, span: slice, depth: int) -> Pieces | None:
        """The message's new bytes, or None where it stays as it is."""
        if depth > MAX_DEPTH:
            raise TooComplex(f"messages nested more than {MAX_DEPTH} deep")
        if kind == "tensor":
            return self._tensor(span)
        pieces: Pieces = []
        kept_from = span.start
        for item in self._reader.fields(span):
            if kind == "model":
                self._note(item)
            elif kind == "node" and item.number == _OPERATOR and item.payload:
                self.header.operators.add(self._reader.text(item.payload, limit=64))
            child = _CHILDREN[kind].get(item.number)
            if child and item.payload and (new := self.message(child, item.payload, depth + 1)):
                prefix = sized_prefix(item.number, sum(map(len, new)))
                pieces += [self._view[kept_from : item.start], prefix, *new]
                kept_from = item.end
        return [*pieces, self._view[kept_from : span.stop]] if pieces else None

    def _note(self, item: Field) -> None:
        """As in protobuf, a field of the wrong wire type is an unknown field, and is skipped."""
        header = self.header
        if item.number == _IR_VERSION and item.integer is not None:
            header.ir_version = item.integer
        elif item.number == _GRAPH and item.payload:
            header.has_graph = True
        elif item.number == _METADATA and item.payload:
            key, value = self._pair(item.payload)
            header.metadata[key] = value
        elif item.number == _OPSET and item.payload:
            domain, version = "", 0
            for part in self._reader.fields(item.payload):
                if part.number == 1 and part.payload:
                    domain = self._reader.text(part.payload)
                elif part.number == 2 and part.integer is not None:
                    version = part.integer
            domain = domain or DEFAULT_DOMAIN
            header.opsets[domain] = max(version, header.opsets.get(domain, 0))

    def _tensor(self, span: slice) -> Pieces | None:
        items = list(self._reader.fields(span))
        if not any(item.number == _DATA_LOCATION and item.integer for item in items):
            return None
        self._side_tensors += 1
        if self._side_tensors > MAX_SIDE_TENSORS:
            raise TooComplex(f"more than {MAX_SIDE_TENSORS:,} tensors in side files")
        place = [item.payload for item in items if item.number == _EXTERNAL_DATA and item.payload]
        weights = self._fetch(dict(map(self._pair, place)))
        rest = b"".join(
            self._view[item.start : item.end]
            for item in items
            if item.number not in (_RAW_DATA, _EXTERNAL_DATA, _DATA_LOCATION)
        )
        return [rest, sized_prefix(_RAW_DATA, len(weights)), weights]

    def _pair(self, span: slice) -> tuple[str, str]:
        payloads = {item.number: item.payload for item in self._reader.fields(span) if item.payload}
        return self._reader.text(payloads.get(1)), self._reader.text(payloads.get(2))

"""The gate's steps for one file, in order. They run in a throwaway process."""

import mmap
from pathlib import Path

from msgspec import Struct

from duckboard.errors import Notice
from duckboard.model.declarations import DEFAULT_USE, contradictions, read_declared
from duckboard.model.file import parse_model, read_model
from duckboard.model.manifest import read_manifest
from duckboard.model.metadata import export_warnings
from duckboard.paths import LIVE, Root
from duckboard.policy import versions
from duckboard.policy.contract import read_contract
from duckboard.policy.runtime import import_runtime, open_session, release_memory
from duckboard.policy.synthetic import SYNTHETIC_KEY, synthetic_model
from duckboard.policy.verdict import Verdict

_BUILT_IN = Path("the built-in model")


class Examination(Struct, frozen=True):
    path: Path | None  # None for the built-in good model
    run: bool = False
    root: Root = LIVE
    judge_for: str | None = None


def examine(request: Examination) -> Verdict:
    installed = import_runtime().__version__
    warnings: list[Notice] = []
    if request.path is None:
        model = parse_model(synthetic_model(), _BUILT_IN)
    else:
        model = read_model(request.path, request.root)
    header = model.header

    if request.judge_for:
        versions.require_stamps(model, request.judge_for, installed=False)
    versions.require_stamps(model, installed)
    if stock := versions.stock_warning(header):
        warnings.append(Notice("policy.newer_than_stock", stock))
    path, manifest = request.path, None
    if path and (manifest := read_manifest(path.parent, request.root, only=path.name)):
        manifest.check(path.name)
        warnings += manifest.warnings

    memory_before = _private_memory()
    session = open_session(model)
    # The file's size says too little: onnxruntime computes constants, and keeps them.
    memory_bytes = max(len(model.content), _private_memory() - memory_before)
    contract = read_contract(model, session.get_inputs(), session.get_outputs())
    recurrent = contract.state_shape is not None
    warnings += export_warnings(header, recurrent)
    declared = read_declared(model, manifest)
    warnings += contradictions(declared, DEFAULT_USE)
    step_ms = None
    if request.run:
        from duckboard.policy.network import Network  # the gate's caller needs no numpy

        network = Network(model, session)
        network.warm_up()
        warnings += network.warnings
        step_ms = network.step_ms

    needed = versions.first_release_for(header) or versions.require_floor(installed)
    return Verdict(
        path=model.path,
        digest=model.digest,
        recurrent=recurrent,
        needs_runtime=versions.spell(needed),
        warnings=tuple(warnings),
        declared=declared,
        synthetic=SYNTHETIC_KEY in header.metadata,
        side_files=model.side_files,
        root=request.root,
        memory_bytes=memory_bytes,
        step_ms=step_ms,
    )


def _private_memory() -> int:
    """Resident bytes that no file backs, on Linux."""
    release_memory()
    try:
        _, resident, shared, *_ = Path("/proc/self/statm").read_text().split()
    except OSError:
        return 0
    return (int(resident) - int(shared)) * mmap.PAGESIZE

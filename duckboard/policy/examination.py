"""The gate's steps for one file, in order. They run in a throwaway process."""

import mmap
from pathlib import Path

from msgspec import Struct, structs

from duckboard.allocator import release_memory
from duckboard.errors import Notice
from duckboard.model.declarations import DEFAULT_USE, contradictions, read_declared
from duckboard.model.file import Model, parse_model, read_model
from duckboard.model.manifest import Manifest, read_manifest
from duckboard.model.metadata import export_warnings
from duckboard.paths import LIVE, Root
from duckboard.policy import versions
from duckboard.policy.contract import read_contract
from duckboard.policy.runtime import import_runtime, open_session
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
    if request.path is None:
        model = parse_model(synthetic_model(), _BUILT_IN)
    else:
        model = read_model(request.path, request.root)
    if request.judge_for:
        versions.require_stamps(model, request.judge_for, installed=False)
    versions.require_stamps(model, installed)
    manifest = checked_manifest(request.path, request.root) if request.path else None

    memory_before = _private_memory()
    session = open_session(model)
    # The file's size says too little: onnxruntime computes constants, and keeps them.
    memory_bytes = max(len(model.content), _private_memory() - memory_before)
    contract = read_contract(model, session.get_inputs(), session.get_outputs())
    verdict = describe(model, manifest, installed, recurrent=contract.state_shape is not None)
    if request.run:
        from duckboard.policy.network import Network  # the gate's caller needs no numpy

        network = Network(model, session)
        network.warm_up()
        warnings = verdict.warnings + network.warnings
        verdict = structs.replace(verdict, warnings=warnings, step_ms=network.step_ms)
    return structs.replace(verdict, root=request.root, memory_bytes=memory_bytes)


def checked_manifest(path: Path, root: Root = LIVE) -> Manifest | None:
    if manifest := read_manifest(path.parent, root, only=path.name):
        manifest.check(path.name)
    return manifest


def describe(model: Model, manifest: Manifest | None, runtime: str, *, recurrent: bool) -> Verdict:
    """The part of a verdict that needs no session."""
    header, declared = model.header, read_declared(model, manifest)
    stock = versions.stock_warning(header)
    needed = versions.first_release_for(header) or versions.require_floor(runtime)
    return Verdict(
        path=model.path,
        digest=model.digest,
        recurrent=recurrent,
        needs_runtime=versions.spell(needed),
        warnings=(
            *([Notice("policy.newer_than_stock", stock)] if stock else ()),
            *(manifest.warnings if manifest else ()),
            *export_warnings(header, recurrent),
            *contradictions(declared, DEFAULT_USE),
        ),
        declared=declared,
        synthetic=SYNTHETIC_KEY in header.metadata,
        side_files=model.side_files,
        main_digest=model.main_digest,
    )


def _private_memory() -> int:
    """Resident bytes that no file backs, on Linux."""
    release_memory()
    try:
        _, resident, shared, *_ = Path("/proc/self/statm").read_text().split()
    except OSError:
        return 0
    return (int(resident) - int(shared)) * mmap.PAGESIZE

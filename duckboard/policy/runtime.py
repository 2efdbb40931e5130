"""The one module that imports onnxruntime, and the one place that builds its options.

The import can kill the process, so call this only after a `Gate` has survived it.
"""

from typing import Any

from msgspec import Struct

from duckboard.model.errors import HarmfulPolicy, OpenFault
from duckboard.model.file import Model
from duckboard.policy.versions import (
    FLOOR,
    INSTALL,
    BrokenRuntime,
    MissingRuntime,
    require_floor,
    spell,
)

INTRA_THREADS = 1  # on four A55 cores a pool costs a network this small more than it gains
LEVELS = {
    "disabled": "ORT_DISABLE_ALL",
    "level1": "ORT_ENABLE_BASIC",
    "level2": "ORT_ENABLE_EXTENDED",
    "level3": "ORT_ENABLE_LAYOUT",
    "all": "ORT_ENABLE_ALL",
}
_FATAL_ONLY = 4  # errors come back as exceptions; a log line would be written from the tick

Session = Any  # onnxruntime.InferenceSession, which has no type hints


class SessionTuning(Struct, frozen=True):
    """What a benchmark may vary. 0 threads leaves the choice to onnxruntime."""

    threads: int = INTRA_THREADS
    level: str = "level3"  # robotd's, so that both compute the same actions


PRODUCTION = SessionTuning()


def import_runtime() -> Any:
    try:
        import onnxruntime

        version = str(onnxruntime.__version__)
    except Exception as error:  # noqa: BLE001  (a broken wheel can raise anything)
        if isinstance(error, ModuleNotFoundError) and error.name == "onnxruntime":
            raise MissingRuntime(
                "onnxruntime is not installed",
                expected=f"onnxruntime {spell(FLOOR)} or newer",
                found="no such package",
                fix=INSTALL,
            ) from None
        raise BrokenRuntime(
            f"onnxruntime {packaged_version('onnxruntime')} is installed but will not import, "
            f"with numpy {packaged_version('numpy')}",
            expected="an onnxruntime built for this Python and this numpy",
            found=f"{type(error).__name__}: {one_line(error)}",
            fix=f"{INSTALL}; a wheel built for numpy 1 cannot use numpy 2",
        ) from None
    require_floor(version)
    return onnxruntime


def packaged_version(package: str) -> str:
    """A package's version, without importing it."""
    import importlib.metadata

    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "(version unknown)"


def session_options(tuning: SessionTuning = PRODUCTION) -> Any:
    onnxruntime = import_runtime()
    onnxruntime.disable_telemetry_events()  # Windows's; Linux's is off since `import duckboard`
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = tuning.threads
    options.inter_op_num_threads = 1
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = getattr(levels, LEVELS[tuning.level])
    options.enable_cpu_mem_arena = False  # an arena never gives its pages back
    options.log_severity_level = _FATAL_ONLY
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return options


def open_session(model: Model, tuning: SessionTuning = PRODUCTION) -> Session:
    onnxruntime = import_runtime()
    options = session_options(tuning)
    try:
        session = onnxruntime.InferenceSession(
            model.content,
            options,
            providers=["CPUExecutionProvider"],
            enable_fallback=False,
            read_config_from_model=False,
        )
    except Exception as error:  # noqa: BLE001  (its exceptions share no narrower base)
        if is_out_of_memory(error):
            raise HarmfulPolicy(
                "onnxruntime ran out of memory on this file",
                expected="a model that opens in a small part of the board's 1 GB",
                found=one_line(error),
                fix="do not load this file: export it again, without huge tensors",
                path=model.path,
            ) from None
        raise OpenFault(
            f"onnxruntime {onnxruntime.__version__} will not open it: {one_line(error)}",
            expected="a valid graph of operators that onnxruntime runs on a CPU",
            found=one_line(error),
            fix="export it again with standard operators only, and try onnx.checker on it",
            path=model.path,
        ) from None
    session._model_bytes = None  # a second copy of the weights, kept only to change providers
    return session


def is_out_of_memory(error: Exception) -> bool:
    """onnxruntime has no exception of its own for this."""
    return isinstance(error, MemoryError) or "bad_alloc" in str(error)


def one_line(error: object) -> str:
    return " ".join(str(error)[:500].split()) or "no reason given"

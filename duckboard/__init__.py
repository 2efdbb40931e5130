"""Runs ONNX walking policies on a Microduck, and says why when it cannot."""

import os

TYPE_CHECKING = False  # importing `typing` would take longer than all the rest of this file
if TYPE_CHECKING:
    from duckboard.client.errors import CallFailed as CallFailed
    from duckboard.client.errors import DaemonUnreachable as DaemonUnreachable
    from duckboard.client.errors import NoDaemon as NoDaemon
    from duckboard.client.errors import Refused as Refused
    from duckboard.client.errors import UnknownMethod as UnknownMethod
    from duckboard.client.robot import Robot as Robot
    from duckboard.errors import Fault as Fault
    from duckboard.fit.api import fit_robot as fit_robot
    from duckboard.policy.gate import check_policy as check_policy
    from duckboard.trial.api import trial_policies as trial_policies

__version__ = "0.3.0"

# Both are read once, when onnxruntime and numpy are imported, so they are set before anything else.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

_MODULE_OF = {
    "Robot": "client.robot",
    "check_policy": "policy.gate",
    "trial_policies": "trial.api",
    "fit_robot": "fit.api",
    "Fault": "errors",
    **dict.fromkeys(
        ("CallFailed", "DaemonUnreachable", "NoDaemon", "Refused", "UnknownMethod"), "client.errors"
    ),
}
__all__ = ["__version__", *_MODULE_OF]


def __getattr__(name: str) -> object:
    """The public names are imported on first use, so that each command starts quickly."""
    import importlib

    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

"""Runs ONNX walking policies on a Microduck, and says why when it cannot."""

import os

__version__ = "0.2.0"

# Both are read once, when onnxruntime and numpy are imported, so they are set before anything else.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

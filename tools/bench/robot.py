"""The files of the robot that is measured: seven slots, and spares to swap in."""

import json
from pathlib import Path

from duckboard.config.settings import SLOTS
from duckboard.model.protobuf import encode
from duckboard.policy.synthetic import synthetic_model

TRAINED_LAYERS = (512, 256, 128)
SPARES = ("spare_kick", "spare_walk")
_MODEL_VERSION_FIELD = 5


def write_robot(folder: Path, model: bytes | None) -> None:
    """Each file has the same weights under its own digest, so that no two slots share a network."""
    # Unmarked, or the agent would refuse it on the emulated bus.
    model = model or synthetic_model(hidden=TRAINED_LAYERS, marked=False)
    for number, name in enumerate((*SLOTS, *SPARES), 1):
        write_variant(folder / f"{name}.onnx", model, number)
    slots = "".join(f"{slot} = {json.dumps(f'{folder}/{slot}.onnx')}\n" for slot in SLOTS)
    # One command keeps the robot walking, so that it can be measured with no client.
    (folder / "robotd.toml").write_text(f"[safety]\ndeadman_ms = 60000\n\n[policy]\n{slots}")


def write_unknown(folder: Path, number: int) -> Path:
    """The robot's network under a digest that only this number gives. Few names are used."""
    model = (folder / "walk.onnx").read_bytes()
    return write_variant(folder / f"unknown_{number % 4}.onnx", model, number)


def write_variant(path: Path, model: bytes, number: int) -> Path:
    path.write_bytes(model + encode((_MODEL_VERSION_FIELD, number)))
    return path

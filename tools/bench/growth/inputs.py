"""The files for each kind of work, at a multiple of the usual size."""

import json
import math
import random
from pathlib import Path

from duckboard.model.manifest import MANIFEST_NAME
from duckboard.policy.synthetic import write_synthetic
from duckboard.robot import OBSERVATION_WIDTH
from tools.bench.robot import TRAINED_LAYERS, write_robot

USUAL_STEPS, USUAL_SKILLS, USUAL_CLIENTS, USUAL_LAYERS = 1500, 10, 8, 20
USUAL = {
    "weights": "a model of 0.8 MB",
    "graph": f"a model of {USUAL_LAYERS} layers",
    "trace": f"a trace of {USUAL_STEPS:,} steps",
    "skills": f"{USUAL_SKILLS} skills",
    "clients": f"{USUAL_CLIENTS} clients",
}
MODEL, TRACE, CONFIG = "model.onnx", "trace.json", "robotd.toml"


def write_input(work: str, times: int, folder: Path) -> None:
    folder.mkdir()
    if work == "weights":
        write_synthetic(folder / MODEL, hidden=_wider(times))
    elif work == "graph":
        write_synthetic(folder / MODEL, hidden=[8] * USUAL_LAYERS * times)
    elif work == "trace":
        write_synthetic(folder / MODEL)
        chance = random.Random(0)
        step = {"obs": [chance.uniform(-1, 1) for _ in range(OBSERVATION_WIDTH)]}
        (folder / TRACE).write_text(json.dumps([step] * USUAL_STEPS * times))
    elif work == "skills":
        _write_skills(folder, USUAL_SKILLS * times)
    else:
        write_robot(folder, None)


def _wider(times: int) -> list[int]:
    """The trained layers, widened until they hold that many times the weights."""
    first, second, third = TRAINED_LAYERS
    square, linear = second * (first + third), OBSERVATION_WIDTH * first
    factor = (math.sqrt(linear**2 + 4 * square * times * (square + linear)) - linear) / (2 * square)
    return [round(width * factor) for width in TRAINED_LAYERS]


def _write_skills(folder: Path, count: int) -> None:
    """Each has its own network, an entry in the manifest and one in the config."""
    files = [write_synthetic(folder / f"skill{seed}.onnx", seed=seed) for seed in range(count)]
    policies = [{"file": file.name, "kind": "episodic", "duration_s": 1} for file in files]
    (folder / MANIFEST_NAME).write_text(json.dumps({"policies": policies}))
    entries = (f'[[policy.skill]]\nname = "{file.stem}"\nduration = 2\n' for file in files)
    (folder / CONFIG).write_text("".join(entries))

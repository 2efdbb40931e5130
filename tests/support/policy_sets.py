"""A whole default policy set, of small synthetic networks."""

import functools

from duckboard.policy.synthetic import synthetic_model
from duckboard.slots.history import TAKE_OVER_MARK

DEFAULT_FILES = {
    "walk": "velstand.onnx",
    "sitstand": "alpha_sitstand.onnx",
    "ground_pick": "alpha_ground_pick.onnx",
    "kick_left": "ball_kick_left.onnx",
    "kick_right": "ball_kick_right.onnx",
    "roulade": "roulade.onnx",
}
_model = functools.cache(synthetic_model)


def write_set(folder, **options):
    """Unmarked, so that the bus body takes them too. Files that exist are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed, name in enumerate([*DEFAULT_FILES.values(), "roller.onnx", "roller_crouch.onnx"]):
        if not (folder / name).exists():
            (folder / name).write_bytes(_model(100 + seed, **{"marked": False, **options}))
    return folder


def mark_as_taken_over(state_dir):
    """The next agent then runs the configured policies at once, as it does after robotd."""
    state_dir.mkdir(parents=True, exist_ok=True)
    (state_dir / TAKE_OVER_MARK).touch()


def only_walk(path):
    """The config of a robot that has this one policy."""
    others = "".join(f'{slot} = "none"\n' for slot in DEFAULT_FILES if slot != "walk")
    return f'[policy]\nwalk = "{path}"\n{others}'

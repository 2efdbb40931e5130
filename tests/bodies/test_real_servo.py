"""The twin's servo beside logs of a real XL330 on a pendulum, recorded by Rhoban for BAM."""

import json

import numpy as np
import pytest

from duckboard.bodies.twin.figures import JOINTS, Figures
from duckboard.bodies.twin.flock import Flock

# The logger wrote straight to the servo, with no control loop between.
DIRECT = Figures(delay_ms=0)


def pendulum(path, mass, length):
    """On the first joint, which hangs down at zero. The others turn nothing."""
    bob = f'<inertial pos="0 0 {-length}" mass="{mass}" diaginertia="1e-9 1e-9 1e-9"/>'
    speck = '<geom size=".001" contype="0" conaffinity="0"/>'
    arms = "".join(
        f'<body><joint name="{name}" axis="0 1 0"/>{speck if place else bob}</body>'
        for place, name in enumerate(JOINTS)
    )
    stand = '<freejoint/><geom type="box" size=".3 .3 .3" mass="100"/>'
    path.write_text(f"<mujoco><worldbody><body>{stand}{arms}</body></worldbody></mujoco>")
    return path


def replay_error(log, folder):
    model = pendulum(folder / "pendulum.xml", log["mass"], log["length"])
    flock = Flock([DIRECT], model_file=model)
    columns = {key: np.array([e[key] for e in log["entries"]]) for key in log["entries"][0]}
    flock.advance(100)  # the stand settles on the floor
    flock.gains[:] = log["kp"]
    flock.set_readings(0, np.full(len(JOINTS), columns["position"][0]))
    errors = []
    for now in np.arange(columns["timestamp"][0], columns["timestamp"][-1], flock.step_s):
        entry = log["entries"][np.searchsorted(columns["timestamp"], now, "right") - 1]
        errors.append(
            flock.encoders[0, 0] - np.interp(now, columns["timestamp"], columns["position"])
        )
        flock.targets[0, 0], flock.powered[0, 0] = entry["goal_position"], entry["torque_enable"]
        flock.advance(1)
    return np.abs(errors).mean()


@pytest.mark.slow
def test_replayed_open_loop_its_mean_error_is_within_80_mrad(shared, tmp_path):
    files = sorted((shared / "real/xl330").glob("*.json"))
    errors = {
        file.stem: 1000 * replay_error(json.loads(file.read_bytes()), tmp_path) for file in files
    }
    print(*(f"{name}: {error:.0f} mrad" for name, error in errors.items()), sep="\n")
    assert len(errors) == 4
    assert np.mean(list(errors.values())) <= 80

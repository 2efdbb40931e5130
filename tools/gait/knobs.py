"""What the search turns: weights in terms of the foot, where they hardly affect each other."""

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.policy.practice import Gait
from duckboard.robot.kinematics import frame_pose, rotate

_YAW, _ROLL, _AHEAD, _UP, _PITCH = range(5)
_MOTION_UNITS = (0.1, 0.1, 0.008, 0.006, 0.1)  # rad, rad, m, m, rad
_SIGNAL_UNITS = {
    "vx": 0.3,
    "vy": 0.2,
    "gravity_x": 0.15,
    "gravity_y": 0.25,
    "gyro_x": 3,
    "gyro_y": 3,
}
_STRIDE_BOOST = 2.0  # soft servos follow about half of a quick swing
_STRIDE = ("stepping sin", "stepping cos")
_PITCHING = ("one", "stepping", "vx", "vx sin", "vx cos", "gravity_x", "gyro_y", *_STRIDE)
_TERMS = {
    _YAW: ("vyaw sin", "vyaw cos", "gyro_z", *_STRIDE),
    _ROLL: ("one", "vy sin", "vy cos", "gravity_y", "gyro_x", *_STRIDE),
    _AHEAD: ("vyaw sin", "vyaw cos", *_PITCHING),
    _UP: ("one", "gravity_y", "gyro_x", *_STRIDE),
    _PITCH: _PITCHING,
}
_KNOBS = [(motion, term) for motion, terms in _TERMS.items() for term in terms]
# Lift each foot in turn, swing it ahead meanwhile, and press the toes down when tipping forward.
_GUESS = {(_UP, "stepping sin"): 1.5, (_AHEAD, "vx cos"): -1.5, (_PITCH, "gravity_x"): 2.0}


def _joints_per_motion() -> Floats:
    def foot(angles: Floats) -> Floats:
        pose = frame_pose("left_foot", angles.tolist())
        toes = rotate(pose.quat, (1, 0, 0))
        return np.array([*angles[:2], pose.position[0], pose.position[2], -toes[2]])

    home, nudges = np.array(robot.HOME_POSE), 1e-4 * np.eye(robot.JOINT_COUNT)[:5]
    jacobian = np.array([(foot(home + nudge) - foot(home)) / 1e-4 for nudge in nudges])
    return np.diag(_MOTION_UNITS) @ np.linalg.inv(jacobian)


_JOINTS = _joints_per_motion()


def first_guess() -> Floats:
    return np.array([0.0, *(_GUESS.get(knob, 0.0) for knob in _KNOBS)])


def gait_of(knobs: Floats) -> Gait:
    terms: dict[str, Floats] = {}
    for (motion, term), value in zip(_KNOBS, knobs[1:], strict=True):
        weights = value * _JOINTS[motion] / _SIGNAL_UNITS.get(term.split()[0], 1)
        weights *= _STRIDE_BOOST if " " in term and motion in (_AHEAD, _UP) else 1
        terms[term] = terms.get(term, 0) + weights
    rounded = {term: (weights.round(4) + 0.0).tolist() for term, weights in sorted(terms.items())}
    return Gait(round(2.5 * float(np.exp(0.15 * knobs[0])), 3), rounded)

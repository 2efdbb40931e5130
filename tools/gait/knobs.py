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
    "gravity_x": 0.15,
    "gravity_y": 0.25,
    "gyro_x": 3,
    "gyro_y": 3,
}
_STRIDE_HZ, _STRIDE_HZ_UNIT = 2.5, 0.15
_STRIDE_BOOST = 2.0  # soft servos follow about half of a quick swing
_STRIDE = ("stepping sin", "stepping cos")
_PITCHING = ("one", "stepping", "vx", "vx sin", "vx cos", "gravity_x", "gyro_y", *_STRIDE)
_TERMS = {
    _YAW: ("vyaw sin", "vyaw cos", "gyro_z", *_STRIDE),
    _ROLL: ("one", "stepping", "gravity_y", "gyro_x", *_STRIDE),
    _AHEAD: ("vyaw sin", "vyaw cos", *_PITCHING),
    _UP: ("one", "stepping", "gravity_y", "gyro_x", *_STRIDE),
    _PITCH: _PITCHING,
}
_KNOBS = [(motion, term) for motion, terms in _TERMS.items() for term in terms]


def _joints_per_motion() -> Floats:
    def foot(angles: Floats) -> Floats:
        pose = frame_pose("left_foot", angles.tolist())
        toes = rotate(pose.quat, (1, 0, 0))
        return np.array([*angles[:2], pose.position[0], pose.position[2], -toes[2]])

    home, nudges = np.array(robot.HOME_POSE), 1e-4 * np.eye(robot.JOINT_COUNT)[:5]
    jacobian = np.array([(foot(home + nudge) - foot(home)) / 1e-4 for nudge in nudges])
    return np.diag(_MOTION_UNITS) @ np.linalg.inv(jacobian)


_JOINTS = _joints_per_motion()


def knobs_of(gait: Gait) -> Floats:
    values = []
    for motion, term in _KNOBS:
        motions = np.array(gait.terms[term]) @ np.linalg.inv(_JOINTS)
        values.append(motions[motion] / _unit(motion, term))
    return np.array([np.log(gait.stride_hz / _STRIDE_HZ) / _STRIDE_HZ_UNIT, *values])


def gait_of(knobs: Floats) -> Gait:
    terms: dict[str, Floats] = {}
    for (motion, term), value in zip(_KNOBS, knobs[1:], strict=True):
        terms[term] = terms.get(term, 0) + value * _unit(motion, term) * _JOINTS[motion]
    rounded = {term: (weights.round(4) + 0.0).tolist() for term, weights in sorted(terms.items())}
    return Gait(round(_STRIDE_HZ * float(np.exp(_STRIDE_HZ_UNIT * knobs[0])), 3), rounded)


def _unit(motion: int, term: str) -> float:
    signal, _, wave = term.partition(" ")
    boost = _STRIDE_BOOST if wave and motion in (_AHEAD, _UP) else 1
    return boost / _SIGNAL_UNITS.get(signal, 1)

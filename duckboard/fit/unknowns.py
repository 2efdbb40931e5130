"""The numbers that a fit moves, as one vector, and what is believed of them beforehand."""

from typing import NamedTuple

import numpy as np

from duckboard.bodies.body import Floats
from duckboard.bodies.twin.figures import JOINTS, NOMINAL, SOUND, Figures, JointFigures
from duckboard.fit.replay import Candidate
from duckboard.servos.wear import may_have_metal_gears, mirror_of


class Kind(NamedTuple):
    usual: float
    lowest: float
    highest: float
    step: float
    """Of the secant. Contacts and friction make a true derivative meaningless."""
    spread: float
    """Of sound robots, or of one robot's sound joints."""
    pair_spread: float = 0.0
    shared_spread: float = 0.0
    fault_spread: float = 0.0
    """How far off it is when something is the matter."""
    is_factor: bool = False
    """The vector then holds its logarithm, and the step and the spreads are of that."""


KINDS = {
    "strength": Kind(SOUND.strength, 0.05, 2, -0.12, 0.04, 0.04, 0.12, 0.6, is_factor=True),
    "friction_nm": Kind(SOUND.friction_nm, 0, 0.5, 0.012, 0.003, 0.003, 0.005, 0.06),
    "offset_rad": Kind(SOUND.offset_rad, -0.8, 0.8, 0.04, 0.011, 0, 0, 0.15),
    "backlash_deg": Kind(SOUND.backlash_deg, 0.1, 20, 0.8, 0.25, 0.2, 0.4, 5),
    "gear_friction": Kind(SOUND.gear_friction, 0.2, 5, 0.2, 0.08, 0, 0.2, 0.6, is_factor=True),
    "delay_ms": Kind(NOMINAL.delay_ms, 0, 95, 5, 30),
    "imu_roll_deg": Kind(0, -30, 30, 1, 8),
    "imu_pitch_deg": Kind(0, -30, 30, 1, 8),
    "trunk_extra_g": Kind(0, -100, 500, 40, 25, fault_spread=150),
    "head_extra_g": Kind(0, -80, 300, 15, 8, fault_spread=60),
    "trunk_shift_x_mm": Kind(0, -45, 45, 8, 6, fault_spread=20),
    "trunk_shift_y_mm": Kind(0, -45, 45, 8, 5, fault_spread=20),
    "trunk_shift_z_mm": Kind(0, -45, 45, 12, 6, fault_spread=20),
    "rotor_inertia": Kind(1, 0.5, 5, 0.2, 0.15, is_factor=True),
    "stiffness": Kind(1, 0.3, 2.5, -0.05, 0.03, fault_spread=0.4, is_factor=True),
    "floor_friction": Kind(1, 0.1, 3, -0.3, 0.35, is_factor=True),
    "slope_x_deg": Kind(0, -15, 15, 1.2, 0.25, fault_spread=3),
    "slope_y_deg": Kind(0, -15, 15, 1.2, 0.25, fault_spread=3),
    "floor_softness": Kind(1, 0.5, 6, 0.2, 0.1, fault_spread=0.7, is_factor=True),
    "imu_late_ms": Kind(0, -20, 30, 2, 1, fault_spread=10),
}
OF_EACH_JOINT = ("strength", "friction_nm", "offset_rad", "backlash_deg")
# A joint has the same gears as its mirror, and the head's three carry too little to tell apart.
_GEAR_GROUPS = (
    *((joint, mirror_of(joint)) for joint in JOINTS if joint.startswith("left")),
    ("neck_pitch",),
    ("head_pitch", "head_yaw", "head_roll"),
)
_METAL_SPREAD = 0.25
NOT_THE_ROBOTS = ("slope_x_deg", "slope_y_deg", "floor_softness", "imu_late_ms")


class Unknown(NamedTuple):
    figure: str
    joints: tuple[str, ...] = ()


UNKNOWNS = (
    *(Unknown(figure, (joint,)) for figure in OF_EACH_JOINT for joint in JOINTS),
    *(Unknown("gear_friction", group) for group in _GEAR_GROUPS),
    *(Unknown(figure) for figure in KINDS if figure not in JointFigures.__struct_fields__),
)
_PLACES = {
    (unknown.figure, joint): index
    for index, unknown in enumerate(UNKNOWNS)
    for joint in unknown.joints or [None]
}
_IS_FACTOR = np.array([KINDS[unknown.figure].is_factor for unknown in UNKNOWNS])


def place(figure: str, joint: str | None = None) -> int:
    return _PLACES[figure, joint]


def _vector(field: str) -> Floats:
    values = np.array([getattr(KINDS[unknown.figure], field) for unknown in UNKNOWNS], float)
    np.log(values, out=values, where=_IS_FACTOR)
    return values


USUAL, LOWEST, HIGHEST = map(_vector, ("usual", "lowest", "highest"))
STEPS = np.array([KINDS[unknown.figure].step for unknown in UNKNOWNS], float)
SCALE = np.abs(STEPS)
DELAY = place("delay_ms")


def in_units(vector: Floats) -> Floats:
    values: Floats = np.exp(vector, out=vector.copy(), where=_IS_FACTOR)
    return values


def candidate(vector: Floats, volts: float) -> Candidate:
    values = in_units(vector).round(4).tolist()
    whole = {u.figure: value for u, value in zip(UNKNOWNS, values, strict=True) if not u.joints}
    joints = {
        joint: JointFigures(**{f: values[place(f, joint)] for f in JointFigures.__struct_fields__})
        for joint in JOINTS
    }
    x, y, z = (whole.pop(f"trunk_shift_{axis}_mm") for axis in "xyz")
    slope_x, slope_y, softness, imu_late_ms = map(whole.pop, NOT_THE_ROBOTS)
    figures = Figures(**whole, trunk_shift_mm=(x, y, z), volts=volts, joints=joints)
    return Candidate(figures, (slope_x, slope_y), softness, imu_late_ms)


def direction(figure: str, *joints: str) -> Floats:
    """Moves that figure of those joints together. Mirrored offsets have opposite signs."""
    vector = np.zeros(len(UNKNOWNS))
    for count, joint in enumerate(joints or [None]):
        vector[place(figure, joint)] = -1 if count and figure == "offset_rad" else 1
    return vector


def _sound_covariance() -> Floats:
    covariance = np.diag([KINDS[unknown.figure].spread ** 2 for unknown in UNKNOWNS])

    def add(spread: float, figure: str, *joints: str) -> None:
        along = direction(figure, *joints) * spread
        covariance[:] += np.outer(along, along)

    for figure in JointFigures.__struct_fields__:
        add(KINDS[figure].shared_spread, figure, *JOINTS)
        for group in _GEAR_GROUPS:
            add(KINDS[figure].pair_spread, figure, *group)
    for group in _GEAR_GROUPS:
        add(_METAL_SPREAD * may_have_metal_gears(group[0]), "gear_friction", *group)
    return covariance


SOUND_COVARIANCE = _sound_covariance()


def _causes() -> list[Unknown]:
    """What may be far off: one figure, or one that both sides or all joints share."""
    causes = [unknown for unknown in UNKNOWNS if KINDS[unknown.figure].fault_spread]
    pairs = [group for group in _GEAR_GROUPS if len(group) == 2]
    causes += [Unknown(figure, pair) for figure in OF_EACH_JOINT for pair in pairs]
    shared = [figure for figure in JointFigures.__struct_fields__ if KINDS[figure].shared_spread]
    return causes + [Unknown(figure, JOINTS) for figure in shared]


CAUSES = _causes()
CAUSE_DIRECTIONS = np.array(
    [direction(c.figure, *c.joints) * KINDS[c.figure].fault_spread for c in CAUSES]
)

"""How one robot differs from the drawing. Imports no MuJoCo."""

import math
from random import Random
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from duckboard import robot
from duckboard.robot import links

JOINTS = tuple(robot.JOINT_NAMES[joint] for joint in robot.POLICY_JOINTS)
LONGEST_DELAY_MS = 100
JAMMED_NM = 10.0
"""Friction that no servo overcomes."""

_Factor = Annotated[float, Meta(ge=0, le=10)]
_Tilt = Annotated[float, Meta(ge=-45, le=45)]
_ExtraMass = Annotated[float, Meta(ge=-150, le=1000)]
_Shift = Annotated[float, Meta(ge=-50, le=50)]


class JointFigures(Struct, frozen=True, kw_only=True, omit_defaults=True):
    strength: Annotated[float, Meta(ge=0, le=2)] = 1.0
    """The share of a sound motor's torque."""
    friction_nm: Annotated[float, Meta(ge=0, le=JAMMED_NM)] = 0.0
    """Dry friction beyond a sound gearbox's."""
    gear_friction: _Factor = 1.0
    """A factor of a sound gearbox's friction, which grows with load. Metal gears have more."""
    offset_rad: Annotated[float, Meta(ge=-math.pi, le=math.pi)] = 0.0
    """Its reading less its true angle."""
    backlash_deg: Annotated[float, Meta(ge=0, le=30)] = links.BACKLASH_DEG
    """Each way."""


SOUND = JointFigures()


class Figures(Struct, frozen=True, kw_only=True):
    delay_ms: Annotated[float, Meta(ge=0, le=LONGEST_DELAY_MS)] = 20.0
    """From a target's being written to its acting."""
    imu_roll_deg: _Tilt = 0.0
    imu_pitch_deg: _Tilt = 0.0
    trunk_extra_g: _ExtraMass = 0.0
    head_extra_g: _ExtraMass = 0.0
    trunk_shift_mm: tuple[_Shift, _Shift, _Shift] = (0.0, 0.0, 0.0)
    """Of its centre of mass: ahead, to the left, and up."""
    rotor_inertia: Annotated[float, Meta(ge=0.5, le=10)] = 1.0
    stiffness: Annotated[float, Meta(ge=0.2, le=3)] = 1.0
    """A factor of what every servo makes of its gain. One real servo had two thirds."""
    floor_friction: Annotated[float, Meta(ge=0.01, le=10)] = 1.0
    volts: Annotated[float, Meta(ge=3, le=12)] = links.NOMINAL_VOLTS
    sag_volts_per_nm: Annotated[float, Meta(ge=0, le=2)] = 0.1
    """What the supply loses for each N m of the motors' summed torques."""
    joints: dict[Literal[JOINTS], JointFigures] = {}  # type: ignore[valid-type]
    """By name. A joint that is left out is sound."""

    def joint(self, name: str) -> JointFigures:
        return self.joints.get(name, SOUND)

    def with_joint(self, name: str, **changes: float) -> Self:
        return replace(self, joints={**self.joints, name: replace(self.joint(name), **changes)})

    @classmethod
    def draw(cls, random: Random) -> Self:
        """A sound robot, from the ranges that policies are trained on."""

        def pick(name: str) -> float:
            return random.uniform(*TRAINED_RANGES[name])

        tilt = math.sqrt(random.random()) * TRAINED_TILT_DEG
        towards = random.uniform(0, math.tau)
        return cls(
            delay_ms=random.choice(TRAINED_DELAYS_MS),
            imu_roll_deg=tilt * math.cos(towards),
            imu_pitch_deg=tilt * math.sin(towards),
            trunk_extra_g=pick("trunk_extra_g"),
            trunk_shift_mm=(pick("trunk_shift_mm"), pick("trunk_shift_mm"), pick("trunk_shift_mm")),
            rotor_inertia=pick("rotor_inertia"),
            floor_friction=pick("floor_friction"),
            volts=pick("volts"),
            sag_volts_per_nm=pick("sag_volts_per_nm"),
            joints={
                name: JointFigures(
                    gear_friction=pick("gear_friction"), offset_rad=pick("offset_rad")
                )
                for name in JOINTS
            },
        )


NOMINAL = Figures()

# Training's ranges, from microduck_rl 99e01db0.
TRAINED_DELAYS_MS = (15.0, 20.0, 25.0, 30.0)
TRAINED_TILT_DEG = 6.0
TRAINED_RANGES = {
    "trunk_extra_g": (-10.0, 10.0),
    "trunk_shift_mm": (-15.0, 15.0),
    "rotor_inertia": (0.9, 1.1),
    "floor_friction": (0.7, 1.3),
    "volts": (6.5, 8.2),
    "sag_volts_per_nm": (0.0, 0.2),
    "gear_friction": (0.9, 1.1),
    "offset_rad": (-0.015, 0.015),
}

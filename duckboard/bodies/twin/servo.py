"""The XL330 as policies are trained on it: Rhoban's BAM model M6, for arrays of any shape.

The figures are those of `params/xl330/m6.json` in Rhoban/bam. Its quadratic terms are under 1 %,
and are left out.
"""

import math

import numpy as np

from duckboard.bodies.body import Floats

DUTY_PER_GAIN_RAD = 0.0028774
NM_PER_AMP = 0.366013
"""Also the volts that it generates for each rad/s."""
OHMS = 2.811392
VISCOUS_FRICTION = 0.00535967  # N m s/rad
ROTOR_INERTIA = 0.0018  # kg m², at the output shaft
LOWEST_VOLTS = 6.0
"""A load sags the supply no further."""
COUNT_RAD = math.tau / 4096
COUNT_RAD_S = 0.229 * math.tau / 60

_DRY_NM, _DRY_PER_MOTOR_NM = 0.00477118, 0.266786
_STICKY_NM, _STICKY_PER_LOAD_NM = 0.00467635, 0.0807793
_STICKY_RAD_S, _STICKY_POWER = 2.890372, 8.68326


def motor_amps(duty: Floats, volts: Floats | float, speed: Floats) -> Floats:
    """Through the winding. The supply gives only `duty` times this."""
    amps: Floats = duty * volts
    amps -= NM_PER_AMP * speed
    amps *= 1 / OHMS
    return amps


def dry_friction(motor_nm: Floats, load_nm: Floats, speed: Floats) -> Floats:
    """Of a sound gearbox, from the sizes of the motor's torque and of the outside load."""
    friction: Floats = np.exp(np.abs(speed) ** _STICKY_POWER * -(_STICKY_RAD_S**-_STICKY_POWER))
    friction *= _STICKY_PER_LOAD_NM * load_nm + _STICKY_NM
    friction += _DRY_PER_MOTOR_NM * motor_nm + _DRY_NM
    return friction

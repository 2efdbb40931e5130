"""The typed faults, and the hands, that need physics."""

import math

from duckboard import robot
from duckboard.bodies.twin.figures import JAMMED_NM
from tools.emulated_bus.physics import TwinMechanics
from tools.emulated_bus.words import joint_index, number

_ZERO = [robot.MOUTH_CLOSED_RAD * (joint == robot.MOUTH) for joint in range(robot.JOINT_COUNT)]
_POSES = {"zero": _ZERO, "home": robot.HOME_POSE}
_METAL_FRICTION = 1.5  # a guess: no figure is published


def inject_mechanical(mechanics: object, words: list[str]) -> None:
    if not isinstance(mechanics, TwinMechanics):
        raise ValueError(f"{words[0]} needs `--body twin`")
    match words:
        case ["lift"]:
            mechanics.lift()
        case ["put_down"]:
            mechanics.put_down()
        case ["tip", pitch, *roll] if len(roll) < 2:
            angles = [number(word, -90, 90, "degrees") for word in (*(roll or ["0"]), pitch)]
            mechanics.tip(*map(math.radians, angles))
        case ["stuck", joint]:
            mechanics.change(joint_index(joint), friction_nm=JAMMED_NM)
        case ["free", joint]:
            mechanics.change(joint_index(joint), friction_nm=0)
        case ["weak", joint, share]:
            mechanics.change(joint_index(joint), strength=number(share, 0, 1, "as the share"))
        case ["friction", joint, torque]:
            mechanics.change(joint_index(joint), friction_nm=number(torque, 0, JAMMED_NM, "N m"))
        case ["backlash", joint, angle]:
            mechanics.change(joint_index(joint), backlash_deg=number(angle, 0, 30, "degrees"))
        case ["metal", joint]:
            mechanics.change(joint_index(joint), gear_friction=_METAL_FRICTION)
        case ["loose", joint]:
            mechanics.loosen(joint_index(joint))
        case ["hand", "off"]:
            mechanics.hands_off()
        case ["hand", joint]:
            mechanics.wiggle(joint_index(joint))
        case ["hand", joint, angle]:
            mechanics.hold(joint_index(joint), number(angle, -3.2, 3.2, "rad"))
        case ["pose", pose] if pose in _POSES:
            for index, wanted in enumerate(_POSES[pose]):
                mechanics.hold(index, wanted)
        case _:
            raise ValueError("no such fault")

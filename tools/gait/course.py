"""How badly a gait does, driven by the agent's own controller with the default config."""

import math
from collections.abc import Sequence
from pathlib import Path
from random import Random

from duckboard.bodies.twin.physics import Twin
from duckboard.config.settings import Settings
from duckboard.control.controller import Controller
from duckboard.control.motions import MotionTable
from duckboard.model.file import parse_model
from duckboard.pages.animation import Still
from duckboard.policy.network import Network
from duckboard.policy.practice import Gait, practice_model
from duckboard.policy.runtime import PRODUCTION, open_session
from duckboard.quantities import Twist
from duckboard.robot import CONTROL_HZ
from duckboard.robot.kinematics import Pose, yaw_of
from duckboard.slots.plan import plan_slots
from duckboard.slots.validation import Outcome, Validation

_STILL = (0.0, 0.0, 0.0)
_AIMED_SHARE = 0.6  # of the twist asked for; trained gaits reach about as much
_ERROR_UNITS = (0.08, 0.25, 0.3)
_FALL_COST = 2.5
_FALLEN_TILT = 0.12  # 1 - cos, so 28 degrees
_CROUCH_M = 0.1

Leg = tuple[Twist, int]


def draw_course(random: Random) -> list[tuple[Leg, ...]]:
    """Short walks, each from standing to standing, so that one fall hides nothing of the others.

    They are drawn afresh for each generation, so that a gait cannot learn them by heart.
    """
    moves: tuple[Leg, ...] = (((0.3, 0, 0), 110), ((-0.3, 0, 0), 90), ((0, 0, 1), 60))
    return [
        ((_STILL, random.randint(5, 25)), (twist, ticks + random.randint(0, 20)), (_STILL, 40))
        for twist, ticks in moves
    ]


def cost(gait: Gait, course: Sequence[Sequence[Leg]], twin: Twin) -> float:
    motions = _motions(gait)
    return sum(_walk_cost(_driving(motions, twin), legs, twin) for legs in course)


def _walk_cost(controller: Controller, legs: Sequence[Leg], twin: Twin) -> float:
    """After a fall it counts as standing still, or the search would settle for never moving."""
    gravity, total, fell = controller.frame.sample.gravity, 0.0, False
    for twist, ticks in legs:
        ahead = aside = turned = wobble = 0.0
        for _ in range(ticks):
            if fell := fell or 1 + gravity[2] > _FALLEN_TILT:
                break
            _tick(controller, twin, twist)
            x, y, _, roll_rate, pitch_rate, yaw_rate = twin.trunk_velocity.tolist()
            _, _, height, *quat = twin.trunk.tolist()
            yaw = yaw_of(quat)
            ahead += x * math.cos(yaw) + y * math.sin(yaw)
            aside += y * math.cos(yaw) - x * math.sin(yaw)
            turned += yaw_rate
            wobble += 12 * (1 + gravity[2]) + 20 * max(_CROUCH_M - height, 0)
            wobble += (roll_rate**2 + pitch_rate**2) * (0.05 if twist == _STILL else 0.005)
        total += wobble / CONTROL_HZ
        if twist != _STILL:
            errors = zip((ahead, aside, turned), twist, _ERROR_UNITS, strict=True)
            astray = sum(abs(got - _AIMED_SHARE * ask * ticks) / unit for got, ask, unit in errors)
            total += astray / CONTROL_HZ
    return total + _FALL_COST * fell


def film(gait: Gait, legs: Sequence[Leg]) -> list[Still]:
    twin, stills = Twin(), []
    controller = _driving(_motions(gait), twin)
    sample = controller.frame.sample
    for twist, ticks in legs:
        for _ in range(ticks):
            _tick(controller, twin, twist)
            x, y, z, w, i, j, k = twin.trunk.tolist()
            stills.append(
                Still(twin.time, Pose((x, y, z), (w, i, j, k)), sample.positions.tolist())
            )
    return stills


def _tick(controller: Controller, twin: Twin, twist: Twist) -> None:
    controller.commands.set_twist(twist, twin.time)
    controller.step(twin.time, True)
    twin.set_targets(controller.targets.values)
    twin.tick()
    twin.read(controller.frame.sample)


def _motions(gait: Gait) -> MotionTable:
    model = parse_model(practice_model(gait), Path("practice.onnx"))
    network, settings = Network(model, open_session(model, PRODUCTION)), Settings()
    plan = plan_slots(settings.policy)
    outcomes = {
        role: Outcome(choices[0], network if role == "walk" else None)
        for role, choices in plan.choices.items()
    }
    return MotionTable(Validation(plan, outcomes), CONTROL_HZ)


def _driving(motions: MotionTable, twin: Twin) -> Controller:
    controller = Controller(Settings())
    controller.offered = motions
    controller.start_driving()
    twin.reset()
    twin.read(controller.frame.sample)
    twin.set_torque(True)
    twin.let_go()
    return controller

"""How badly a gait does, driven by the agent's own controller with the default config."""

import math
from dataclasses import dataclass
from pathlib import Path
from random import Random

from duckboard.bodies.twin.physics import Twin
from duckboard.bodies.twin.variation import NOMINAL, Variation
from duckboard.config.settings import Settings, Twist
from duckboard.config.slots import plan_slots
from duckboard.config.validation import Outcome, Validation
from duckboard.control.controller import Controller
from duckboard.control.motions import MotionTable
from duckboard.model.file import parse_model
from duckboard.policy.network import Network
from duckboard.policy.practice import Gait, practice_model
from duckboard.policy.runtime import PRODUCTION, open_session
from duckboard.robot import CONTROL_HZ
from duckboard.robot.kinematics import yaw_of

_STILL = (0.0, 0.0, 0.0)
_AIMED_SHARE = 0.65  # of the twist asked for; trained gaits reach about as much
_ERROR_UNITS = (0.06, 0.25, 0.6)
_FALL_COST = 4.0  # for each second of the course that is left


@dataclass(frozen=True)
class Course:
    """Drawn afresh for each generation, so that a gait cannot learn one by heart."""

    body: Variation
    legs: tuple[tuple[Twist, int], ...]
    nudge: tuple[float, float]

    @classmethod
    def draw(cls, random: Random) -> "Course":
        side = random.choice((-1, 1))
        moves: list[tuple[Twist, float]] = [
            ((0.3, 0.0, 0.0), 2.2),
            ((-0.3, 0.0, 0.0), 1.6),
            ((0.0, 0.0, side), 1.3),
            random.choice((((0.0, 0.2 * side, 0.0), 1.0), ((0.2, 0.0, -0.6 * side), 1.0))),
        ]
        random.shuffle(moves)
        moves.insert(random.randint(1, 3), (_STILL, 1.5))
        moves = [(_STILL, 0.6), *moves, (_STILL, 1.2)]
        legs = tuple((t, round((s + random.uniform(0, 0.3)) * CONTROL_HZ)) for t, s in moves)
        body = Variation.draw(random) if random.random() < 0.5 else NOMINAL
        return cls(body, legs, (random.gauss(0, 0.06), random.gauss(0, 0.06)))


def cost(gait: Gait, course: Course, twin: Twin) -> float:
    controller, now = _driving(gait, course.body, twin), 0.0
    sample, left = controller.frame.sample, sum(ticks for _, ticks in course.legs)
    total = 0.0
    for twist, ticks in course.legs:
        twin.push(*course.nudge)
        ahead = aside = turned = wobble = 0.0
        for _ in range(ticks):
            now, left = now + 1 / CONTROL_HZ, left - 1
            controller.commands.set_twist(twist, now)
            twin.read(sample)
            controller.step(now, True)
            tilt = 1 + sample.gravity[2]
            if tilt > 0.12 or not controller.stepped:
                return total + _FALL_COST * (ticks + left) / CONTROL_HZ
            twin.set_targets(controller.targets.values)
            twin.tick()
            x, y, _, roll_rate, pitch_rate, yaw_rate = twin.trunk_velocity.tolist()
            yaw = yaw_of(twin.trunk[3:].tolist())
            ahead += x * math.cos(yaw) + y * math.sin(yaw)
            aside += y * math.cos(yaw) - x * math.sin(yaw)
            turned += yaw_rate
            wobble += 8 * tilt + (roll_rate**2 + pitch_rate**2) * (
                0.15 if twist == _STILL else 0.005
            )
        errors = zip((ahead, aside, turned), twist, _ERROR_UNITS, strict=True)
        astray = sum(abs(got / ticks - _AIMED_SHARE * asked) / unit for got, asked, unit in errors)
        total += (astray * ticks + wobble) / CONTROL_HZ
    return total


def _driving(gait: Gait, body: Variation, twin: Twin) -> Controller:
    model = parse_model(practice_model(gait), Path("practice.onnx"))
    network, settings = Network(model, open_session(model, PRODUCTION)), Settings()
    plan = plan_slots(settings.policy)
    outcomes = {
        role: Outcome(choices[0], network if role == "walk" else None)
        for role, choices in plan.choices.items()
    }
    controller = Controller(settings)
    controller.offered = MotionTable(Validation(plan, outcomes), CONTROL_HZ)
    controller.start_driving()
    twin.reset(body)
    twin.set_torque(True)
    twin.let_go()
    return controller

"""The practice gait on the twin, driven by the agent's own controller with the default config."""

from collections.abc import Sequence
from pathlib import Path

from duckboard.bodies.twin.physics import Twin
from duckboard.config.settings import Settings
from duckboard.control.controller import Controller
from duckboard.control.motions import MotionTable
from duckboard.model.file import parse_model
from duckboard.pages.animation import Still
from duckboard.policy.network import Network
from duckboard.policy.practice import practice_model
from duckboard.policy.runtime import PRODUCTION, open_session
from duckboard.quantities import Twist
from duckboard.robot import CONTROL_HZ
from duckboard.robot.kinematics import Pose
from duckboard.slots.plan import plan_slots
from duckboard.slots.validation import Outcome, Validation


def film(course: Sequence[tuple[Twist, int]]) -> list[Still]:
    """`course` has each twist, and for how many ticks it is asked."""
    twin, controller, stills = Twin(), Controller(Settings()), []
    controller.offered, sample = _motions(), controller.frame.sample
    controller.start_driving()
    twin.read(sample)
    twin.set_torque(True)
    twin.let_go()
    for twist, ticks in course:
        for _ in range(ticks):
            controller.commands.set_twist(twist, twin.time)
            controller.step(twin.time, True)
            twin.set_targets(controller.targets.values)
            twin.tick()
            twin.read(sample)
            x, y, z, w, i, j, k = twin.trunk.tolist()
            trunk = Pose((x, y, z), (w, i, j, k))
            stills.append(Still(twin.time, trunk, sample.positions.tolist()))
    return stills


def _motions() -> MotionTable:
    model = parse_model(practice_model(), Path("practice.onnx"))
    network, plan = Network(model, open_session(model, PRODUCTION)), plan_slots(Settings().policy)
    outcomes = {
        role: Outcome(choices[0], network if role == "walk" else None)
        for role, choices in plan.choices.items()
    }
    return MotionTable(Validation(plan, outcomes), CONTROL_HZ)

"""A sound policy, exported again with one mistake. It shares no code with the corrections."""

import runpy
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from duckboard import robot

NAMES = [name for name in robot.JOINT_NAMES if name != "mouth"]
HOME = np.delete(robot.HOME_POSE, robot.MOUTH)
GYRO, GRAVITY, POSITIONS, VELOCITIES, PREVIOUS, TWIST, HEAD, BODY = (
    list(range(61)[span]) for span in robot.OBSERVATION_BLOCKS.values()
)
COMMANDS = TWIST + HEAD + BODY


@dataclass
class Mistake:
    """actions = policy(obs @ before + shift) @ after + offset"""

    before: np.ndarray = field(default_factory=lambda: np.eye(61))
    after: np.ndarray = field(default_factory=lambda: np.eye(14))
    shift: np.ndarray = field(default_factory=lambda: np.zeros(61))
    offset: np.ndarray = field(default_factory=lambda: np.zeros(14))

    def export(self, source, target):
        model = onnx.load(source)
        graph, output = model.graph, model.graph.output[0].name
        renamed = {"obs": "wrong.obs", output: "wrong.actions"}
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = [renamed.get(name, name) for name in names]
        for name, value in vars(self).items():
            graph.initializer.append(numpy_helper.from_array(np.float32(value), f"wrong.{name}"))
        first = helper.make_node("Gemm", ["obs", "wrong.before", "wrong.shift"], ["wrong.obs"])
        last = helper.make_node("Gemm", ["wrong.actions", "wrong.after", "wrong.offset"], [output])
        graph.node.insert(0, first)
        graph.node.append(last)
        onnx.save(model, target)
        return target


def nine_wrong_exports(shared, folder):
    """The reference material's own, of its sound walk, by name."""
    script, walk = runpy.run_path(shared / "today/misexport.py"), shared / "trained/walk.onnx"
    folder.mkdir(exist_ok=True)
    return {
        name: script["write"](folder / f"{name}.onnx", *mistake, source=walk)
        for name, mistake in script["MISTAKES"].items()
    }


def scaled(columns, factor):
    mistake = Mistake()
    mistake.before[columns, columns] = factor
    return mistake


def reads(columns, instead_of):
    mistake = Mistake()
    mistake.before[:, instead_of] = np.eye(61)[:, columns]
    return mistake


def expects_blocks(*blocks):
    """It was trained on an observation in this order."""
    return reads(list(range(61)), [column for block in blocks for column in block])


def joints(change, blocks=(POSITIONS, VELOCITIES, PREVIOUS), actions=True):
    mistake = Mistake(after=change if actions else np.eye(14))
    for block in blocks:
        mistake.before[np.ix_(block, block)] = np.linalg.inv(change)
    return mistake


def reversed_joints(*endings, **where):
    return joints(np.diag([-1.0 if name.endswith(endings) else 1.0 for name in NAMES]), **where)


def expects_joints(names, **where):
    """It was trained with its joints in this order."""
    return joints(np.eye(14)[[names.index(name) for name in NAMES]], **where)


def swapped_joints(one, other, **where):
    return expects_joints([{one: other, other: one}.get(name, name) for name in NAMES], **where)


def action_scale(factor, blocks=(PREVIOUS,)):
    return joints(np.eye(14) * factor, blocks)


def absolute(inputs=0, actions=0):
    mistake = Mistake(offset=actions * HOME)
    mistake.shift[POSITIONS] = -inputs * HOME
    mistake.shift[PREVIOUS] = -actions * HOME
    return mistake


_LEFT, _HEAD, _RIGHT = NAMES[:5], NAMES[5:9], NAMES[9:]
BREADTH_FIRST = [
    *(name for level in zip(_LEFT, _HEAD, _RIGHT, strict=False) for name in level),
    *("left_ankle", "right_ankle"),
]
# Each with the code of its cause, and words that its message must have.
MISTAKES = {
    "knees": (reversed_joints("knee"), "joint_sign", "if left_knee and right_knee are reversed"),
    "ankles": (reversed_joints("ankle"), "joint_sign", "if left_ankle and right_ankle are"),
    "hip_rolls": (
        reversed_joints("hip_roll"),
        "joint_sign",
        "if left_hip_roll and right_hip_roll are",
    ),
    "hip_yaws": (reversed_joints("hip_yaw"), "joint_sign", "if left_hip_yaw and right_hip_yaw are"),
    "one_hip": (reversed_joints("right_hip_pitch"), "joint_sign", "if right_hip_pitch is"),
    "one_knee": (reversed_joints("left_knee"), "joint_sign", "if left_knee is"),
    "neck": (reversed_joints("neck_pitch"), "joint_sign", "if neck_pitch is"),
    "right_leg": (reversed_joints(*_RIGHT), "joint_sign", "if right_hip_yaw, right_hip_roll"),
    "ankle_actions": (
        reversed_joints("ankle", blocks=()),
        "joint_sign",
        "ankle are reversed in sign, in its actions",
    ),
    "knee_readings": (
        reversed_joints("knee", blocks=(POSITIONS, VELOCITIES), actions=False),
        "joint_sign",
        "knee are reversed in sign, in the joint",
    ),
    "isaac_lab": (expects_joints(BREADTH_FIRST), "joint_order", "in order breadth first"),
    "isaac_lab_actions": (
        expects_joints(BREADTH_FIRST, blocks=(PREVIOUS,)),
        "joint_order",
        "breadth first",
    ),
    "alphabetical": (expects_joints(sorted(NAMES)), "joint_order", "in alphabetical"),
    "head_last": (
        expects_joints(_LEFT + _RIGHT + _HEAD),
        "joint_order",
        "left leg, right leg, head",
    ),
    "legs": (expects_joints(_RIGHT + _HEAD + _LEFT), "joint_order", "legs are swapped"),
    "knee_for_ankle": (
        swapped_joints("left_knee", "left_ankle"),
        "joint_order",
        "left_knee and left_ankle",
    ),
    "knee_for_knee": (
        swapped_joints("left_knee", "right_knee"),
        "joint_order",
        "left_knee and right_knee",
    ),
    "gravity_first": (
        reads(GRAVITY + GYRO, GYRO + GRAVITY),
        "observation_order",
        "gyro and gravity",
    ),
    "velocities_first": (
        reads(VELOCITIES + POSITIONS, POSITIONS + VELOCITIES),
        "observation_order",
        "joint positions and joint velocities",
    ),
    "commands_third": (
        expects_blocks(GYRO, GRAVITY, COMMANDS, POSITIONS, VELOCITIES, PREVIOUS),
        "observation_order",
        "gravity, commands, joint",
    ),
    "twist_first": (
        expects_blocks(TWIST, GYRO, GRAVITY, POSITIONS, VELOCITIES, PREVIOUS, HEAD, BODY),
        "observation_order",
        "order twist command, gyro",
    ),
    "twist_last": (
        expects_blocks(GYRO, GRAVITY, POSITIONS, VELOCITIES, PREVIOUS, HEAD, BODY, TWIST),
        "observation_order",
        "command",
    ),
    "shuffled": (
        expects_blocks(VELOCITIES, GRAVITY, PREVIOUS, GYRO, COMMANDS, POSITIONS),
        "observation_order",
        "joint velocities, gravity, previous action, gyro",
    ),
    "twist_second": (
        expects_blocks(GRAVITY, TWIST, GYRO, POSITIONS, VELOCITIES, PREVIOUS, HEAD, BODY),
        "observation_order",
        "gravity, twist command, gyro",
    ),
    "interleaved": (
        expects_blocks(GYRO, GRAVITY, *zip(POSITIONS, VELOCITIES, strict=True), PREVIOUS, COMMANDS),
        "observation_order",
        "position with its velocity",
    ),
    "hips_in_turn": (
        expects_joints([NAMES[i] for i in (1, 2, 0, 3, 4, 5, 6, 7, 8, 10, 11, 9, 12, 13)]),
        "joint_order",
        "each leg as hip_roll, hip_pitch, hip_yaw",
    ),
    "three_joints": (
        reversed_joints("left_hip_roll", "left_hip_pitch", "left_knee"),
        "joint_sign",
        "if left_hip_roll, left_hip_pitch and left_knee are",
    ),
    "rates_degrees": (
        scaled(GYRO + VELOCITIES, 57.3),
        "observation_scale",
        "the gyro and the joint velocities are divided by 57.3",
    ),
    "centimetres": (scaled(TWIST[:2], 100), "observation_scale", "commands are divided by 100"),
    "action_hundredfold": (action_scale(100), "action_scale", "actions are divided by 100"),
    "gyro_tenfold": (scaled(GYRO, 10), "observation_scale", "the gyro is divided by 10"),
    "gyro_degrees": (scaled(GYRO, 57.3), "observation_scale", "the gyro is divided by 57.3"),
    "gyro_fourfold": (scaled(GYRO, 4), "observation_scale", "the gyro is divided by 4"),
    "gyro_tiny": (scaled(GYRO, 1 / 57.3), "observation_scale", "the gyro is multiplied by 57.3"),
    "gravity_in_newtons": (
        scaled(GRAVITY, 9.81),
        "observation_scale",
        "gravity is divided by 9.81",
    ),
    "gravity_tiny": (
        scaled(GRAVITY, 1 / 9.81),
        "observation_scale",
        "gravity is multiplied by 9.81",
    ),
    "positions_degrees": (
        scaled(POSITIONS, 57.3),
        "observation_scale",
        "positions are divided by 57.3",
    ),
    "positions_tiny": (
        scaled(POSITIONS, 1 / 57.3),
        "observation_scale",
        "positions are multiplied by 57.3",
    ),
    "velocities_unscaled": (
        scaled(VELOCITIES, 20),
        "observation_scale",
        "velocities are divided by 20",
    ),
    "velocities_degrees": (
        scaled(VELOCITIES, 57.3),
        "observation_scale",
        "velocities are divided by 57.3",
    ),
    "velocities_scaled": (
        scaled(VELOCITIES, 0.05),
        "observation_scale",
        "velocities are multiplied by 20",
    ),
    "previous_fourfold": (
        scaled(PREVIOUS, 4),
        "observation_scale",
        "previous action is divided by 4",
    ),
    "previous_quarter": (
        scaled(PREVIOUS, 0.25),
        "observation_scale",
        "previous action is multiplied by 4",
    ),
    "twist_tenfold": (scaled(TWIST, 10), "observation_scale", "twist command is divided by 10"),
    "twist_quarter": (scaled(TWIST, 0.25), "observation_scale", "twist command is multiplied by 4"),
    "gravity_up": (scaled(GRAVITY, -1), "imu_sign", "if gravity is reversed"),
    "gravity_x": (scaled(GRAVITY[:1], -1), "imu_sign", "if gravity is reversed in sign for x"),
    "gravity_z": (scaled(GRAVITY[2:], -1), "imu_sign", "if gravity is reversed in sign for z"),
    "gyro_reversed": (scaled(GYRO, -1), "imu_sign", "if the gyro is reversed"),
    "gyro_y": (scaled(GYRO[1:2], -1), "imu_sign", "if the gyro is reversed in sign for y"),
    "gyro_xy": (reads([1, 0], [0, 1]), "imu_axes", "the gyro has x and y swapped"),
    "imu_xy": (
        reads([1, 0, 4, 3], [0, 1, 3, 4]),
        "imu_axes",
        "(gyro and gravity) has x and y swapped",
    ),
    "imu_backward": (
        scaled([0, 1, 3, 4], -1),
        "imu_sign",
        "gravity) is reversed in sign for x and y",
    ),
    "backward": (scaled(TWIST[:1], -1), "command_sign", "reversed in sign for forward (vx)"),
    "clockwise": (scaled(TWIST[2:], -1), "command_sign", "reversed in sign for turn (vyaw)"),
    "twist_reversed": (scaled(TWIST, -1), "command_sign", "the command is reversed"),
    "sideways_first": (
        reads([49, 48], [48, 49]),
        "command_axes",
        "forward (vx) and sideways (vy) swapped",
    ),
    "turn_second": (
        reads([50, 49], [49, 50]),
        "command_axes",
        "sideways (vy) and turn (vyaw) swapped",
    ),
    "strong": (action_scale(4), "action_scale", "actions are divided by 4"),
    "weak": (action_scale(0.25), "action_scale", "actions are multiplied by 4"),
    "twice": (action_scale(2), "action_scale", "actions are divided by 2"),
    "half": (action_scale(0.5), "action_scale", "actions are multiplied by 2"),
    "odd_scale": (action_scale(0.35), "action_scale", "actions are multiplied by 3"),
    "scaled_in_the_export": (action_scale(0.25, ()), "action_scale", "multiplied by 4"),
    "action_degrees": (action_scale(57.3), "action_scale", "actions are divided by 57.3"),
    "absolute_in": (absolute(inputs=1), "absolute_angles", "added to the joint positions"),
    "home_added_twice": (absolute(inputs=-1), "absolute_angles", "taken from the joint positions"),
    "absolute_out": (absolute(actions=1), "absolute_angles", "taken from its actions"),
    "absolute_both": (absolute(1, 1), "absolute_angles", "positions, and taken from its actions"),
}

"""All the numbers of one tick, as views of one array that never moves."""

import struct
from functools import partial

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Sample
from duckboard.control.commands import Vector

_WIDTHS = {
    "positions": robot.JOINT_COUNT,
    "velocities": robot.JOINT_COUNT,
    "currents_ma": robot.JOINT_COUNT,
    "gyro": 3,
    "gravity": 3,
    "quat": 4,
    "actions": robot.ACTION_WIDTH,
    "commands": 13,
    "targets": robot.JOINT_COUNT,
    "observations": robot.OBSERVATION_WIDTH,
}
_ENDS = np.cumsum(list(_WIDTHS.values())).tolist()
COLUMNS = {name: slice(end - n, end) for (name, n), end in zip(_WIDTHS.items(), _ENDS, strict=True)}
# Twist and head, two zeros, the pose, and one zero.
_COMMANDS = struct.Struct("7d16x3d8x")
_ACTION = struct.Struct(f"{robot.ACTION_WIDTH}d")


class Frame:
    def __init__(self) -> None:
        self.values = np.zeros(_ENDS[-1])
        self.sample = Sample(self.values[: Sample.SIZE])
        self.action = self.values[COLUMNS["actions"]]
        self.targets = self.values[COLUMNS["targets"]]
        self.observation = self.values[COLUMNS["observations"]]
        self.read_action = partial(_ACTION.unpack, self.action.data)
        """The action as a tuple, which `math` takes without a copy."""
        self._pack_commands = partial(_COMMANDS.pack_into, self.values[COLUMNS["commands"]].data, 0)

        place = {name: np.arange(column.start, column.stop) for name, column in COLUMNS.items()}
        joints = list(robot.POLICY_JOINTS)
        blocks = (place["gyro"], place["gravity"], place["positions"][joints])
        blocks_after = (place["velocities"][joints], place["actions"], place["commands"])
        self._order = np.concatenate(blocks + blocks_after)
        self._zero = np.zeros(robot.OBSERVATION_WIDTH)
        self._zero[robot.OBSERVATION_BLOCKS["joint positions"]] = np.take(robot.HOME_POSE, joints)

    def observe(self, twist: Vector, head: Vector, pose: Vector) -> None:
        """Fill in `observation`. Until the step, `action` still holds the previous one."""
        self._pack_commands(*(twist + head + pose))
        np.subtract(self.values[self._order], self._zero, self.observation)

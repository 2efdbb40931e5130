"""All the numbers of one tick, as views of one array that never moves."""

import struct
from functools import partial
from typing import Any

import numpy as np
from numpy import subtract  # `np.subtract` would be looked up slowly on each tick

from duckboard import robot
from duckboard.bodies.body import Sample
from duckboard.control.commands import Vector
from duckboard.control.targets import FILTER_INPUTS

_WIDTHS = {
    "positions": robot.JOINT_COUNT,
    "velocities": robot.JOINT_COUNT,
    "currents_ma": robot.JOINT_COUNT,
    "gyro": 3,
    "gravity": 3,
    "quat": 4,
    "commands": 13,
    "targets": robot.JOINT_COUNT,
    "observations": robot.OBSERVATION_WIDTH,
    "actions": robot.ACTION_WIDTH,  # last, since the filter's other inputs follow them
}
_ENDS = np.cumsum(list(_WIDTHS.values())).tolist()
COLUMNS = {name: slice(end - n, end) for (name, n), end in zip(_WIDTHS.items(), _ENDS, strict=True)}
# After the twist come the head, two zeros, the pose, and one zero.
_HEAD_AND_POSE = struct.Struct("4d16x3d8x")
_ACTION = struct.Struct(f"{robot.ACTION_WIDTH}d")


class Frame:
    def __init__(self) -> None:
        whole = np.zeros(COLUMNS["actions"].start + FILTER_INPUTS)
        self.values, self.filter_inputs = whole[: _ENDS[-1]], whole[COLUMNS["actions"].start :]
        self.sample = Sample(self.values[: Sample.SIZE])
        self.action = self.values[COLUMNS["actions"]]
        self.targets = self.values[COLUMNS["targets"]]
        self.observation = self.values[COLUMNS["observations"]]
        self.read_action = partial(_ACTION.unpack, self.action.data)
        """The action as a tuple, which `math` takes without a copy."""
        self._commands: Any = self.values[COLUMNS["commands"]].data
        self._head: Vector = ()
        self._pose: Vector = ()

        place = {name: np.arange(column.start, column.stop) for name, column in COLUMNS.items()}
        joints = list(robot.POLICY_JOINTS)
        blocks = (place["gyro"], place["gravity"], place["positions"][joints])
        blocks_after = (place["velocities"][joints], place["actions"], place["commands"])
        self._order = np.concatenate(blocks + blocks_after)
        self._zero = np.zeros(robot.OBSERVATION_WIDTH)
        self._zero[robot.OBSERVATION_BLOCKS["joint positions"]] = np.take(robot.HOME_POSE, joints)

    def observe(self, twist: Vector, head: Vector, pose: Vector) -> None:
        """Fill in `observation`. Until the step, `action` still holds the previous one."""
        commands = self._commands
        commands[0], commands[1], commands[2] = twist
        if head is not self._head or pose is not self._pose:
            self._head, self._pose = head, pose
            _HEAD_AND_POSE.pack_into(commands[3:], 0, *head, *pose)
        subtract(self.values[self._order], self._zero, self.observation)

"""Every tick of one run, as rows of numbers, and the figures that come from them."""

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.errors import Notice
from duckboard.quantities import Twist
from duckboard.trial.results import Picture, Run
from duckboard.trial.run.scenarios import STILL, Scenario

_PICTURES_HZ = 25
_SETTLING_S = 0.6  # the command is smoothed, and the gait takes a stride to follow it


class Logbook:
    """Row `n` holds how things stood after `n` ticks."""

    def __init__(self, ticks: int, hz: int) -> None:
        self._hz = hz
        self.trunk = np.empty((ticks + 1, 7))
        self.joints = np.empty((ticks + 1, robot.JOINT_COUNT))
        self.targets = np.empty((ticks + 1, robot.ACTION_WIDTH))
        self.torques = np.empty((ticks + 1, robot.ACTION_WIDTH))

    def run(
        self, scenario: Scenario, body: str, ticks: int, mishap: Notice | None, filmed: int = 0
    ) -> Run:
        """The figures of the first `ticks`, and pictures of the first `filmed`."""
        twists = self._twists(max(ticks, filmed))
        settled = twists[round((scenario.lead_s + _SETTLING_S) * self._hz) : ticks]
        _, x, y, _ = self.trunk[: ticks + 1, 3:].T
        return Run(
            scenario=scenario.name,
            body=body,
            seconds=ticks / self._hz,
            mishap=mishap,
            asked=scenario.twist,
            reached=_mean_twist(settled) if len(settled) and not mishap else None,
            effort=_rms(self.torques[1 : ticks + 1]),
            roughness=_rms(np.diff(self.targets[: ticks + 1], axis=0)),
            tilt=_rms(2 * np.arcsin(np.minimum(np.hypot(x, y), 1))),
            track=self._pictures(scenario, twists[:filmed]) if filmed else (),
        )

    def _twists(self, ticks: int) -> Floats:
        """For each tick, in the frame of the heading."""
        trunk = self.trunk[: ticks + 1]
        w, x, y, z = trunk[:, 3:].T
        heading = np.exp(1j * np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)))
        stride = np.diff(trunk[:, 0] + 1j * trunk[:, 1]) / heading[:-1]
        turn = np.angle(heading[1:] / heading[:-1])
        return np.column_stack([self._hz * part for part in (stride.real, stride.imag, turn)])

    def _pictures(self, scenario: Scenario, twists: Floats) -> tuple[Picture, ...]:
        every = max(1, round(self._hz / _PICTURES_HZ))
        return tuple(
            Picture(
                seconds=tick / self._hz,
                position=tuple(self.trunk[tick, :3].tolist()),
                quat=tuple(self.trunk[tick, 3:].tolist()),
                joints=tuple(self.joints[tick].tolist()),
                asked=scenario.twist if tick >= scenario.lead_s * self._hz else STILL,
                reached=_mean_twist(twists[tick - every : tick]) if tick else STILL,
            )
            for tick in range(0, len(twists) + 1, every)
        )


def _mean_twist(twists: Floats) -> Twist:
    vx, vy, vyaw = twists.mean(axis=0).tolist()
    return vx, vy, vyaw


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.square(values).mean())) if values.size else 0.0

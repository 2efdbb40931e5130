"""For `drive --twin`: a twin that is ready to walk, and a picture of what it does."""

import contextlib
import math
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from duckboard.bodies.twin.engine import engine
from duckboard.cli.driving.twin_agent import twin_agent
from duckboard.cli.output import echo, echo_warning
from duckboard.cli.policy_options import open_source
from duckboard.client.robot import Robot
from duckboard.model.errors import PolicyFault
from duckboard.pages.sketch import Sketch
from duckboard.policy.gate import Gate
from duckboard.protocol.state import State

_MEAN_S = 1.0  # longer than a stride


@contextlib.contextmanager
def enabled_twin(source: str | None) -> Iterator[Robot]:
    """Its walk is `source`, or else the practice gait."""
    engine()
    with contextlib.ExitStack() as held:
        policy = None if source is None else held.enter_context(open_source(source))
        if policy:
            with Gate() as gate:
                gate.validate(policy.path, run=True)
        folder = held.enter_context(tempfile.TemporaryDirectory(prefix="duckboard-"))
        # With no trial, since an author also wants to watch a policy that falls.
        agent = twin_agent(
            Path(folder), policy.path if policy else None, duckboard={"trial": False}
        )
        robot = held.enter_context(agent)
        walk = robot.policies().slot("walk")
        assert walk
        if walk.error:  # the practice gait would walk in its place
            raise PolicyFault(
                walk.error,
                expected="a policy for the walk slot",
                found="one that the agent refuses",
                fix="give another policy, or none for the practice gait",
            )
        echo(f"The twin, with {policy.origin if policy else 'the practice gait'}.")
        for warning in walk.warnings if policy else ():
            echo_warning(warning)
        robot.enable()
        yield robot


class TwinView:
    def __init__(self) -> None:
        self._sketch = Sketch()
        self._recent: deque[tuple[float, complex, float]] = deque()

    def draw(self, state: State) -> list[str]:
        """The picture, and under it the speeds that the duck reaches by its odometry."""
        if not (state.odom and state.imu):
            return []
        (x, y, _), (w, i, j, k) = state.odom.position, state.imu.quat
        picture = self._sketch.draw((x, y), (w, i, j, k), state.joints)
        self._recent.append((state.t, complex(x, y), state.odom.yaw))
        while state.t - self._recent[0][0] > _MEAN_S:
            self._recent.popleft()
        if state.safety.fallen:
            return [*picture, "It has fallen: press e to stand it up."]
        then, place, yaw = self._recent[0]
        seconds, turned = state.t - then or 1, math.remainder(state.odom.yaw - yaw, math.tau)
        facing = complex(math.cos(yaw + turned / 2), math.sin(yaw + turned / 2))
        speed = (complex(x, y) - place) / facing / seconds
        twist = f"vx {speed.real:+z.2f}  vy {speed.imag:+z.2f}  vyaw {turned / seconds:+z.1f}"
        return [*picture, f"It reaches {twist}, and is {math.hypot(x, y):.2f} m from the start."]

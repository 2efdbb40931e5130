"""Nothing balances the robot while its daemon restarts, so it sits down first.

Only robotd's own methods are used: the daemon may be robotd, or any release of ours.
"""

import contextlib
from collections.abc import Callable
from itertools import islice

from duckboard.client.errors import CallFailed, DaemonUnreachable, Refused
from duckboard.client.robot import Robot
from duckboard.release import health
from duckboard.release.errors import Declined
from duckboard.release.machine import Machine

_NO_POLICY_DRIVES = ("held", "homing", "limp_fall", "limp_pose", "rest")
# A daemon says `sitting` from the start of the descent. robotd gives its own descents this long.
_DESCENT_S = 3
_TIME_TO_REACT_S = 5
_FRAMES_PER_S = 10
_TIMEOUT_S = 5


def prepare_for_restart(machine: Machine) -> None:
    """Raises NotSafe while someone drives the robot, and Declined if it must not topple."""
    health.wait_until_safe(machine)
    # A daemon that fails these calls must stay replaceable, as long as it says that it is safe.
    with (
        contextlib.suppress(DaemonUnreachable, CallFailed),
        Robot(machine.socket, timeout_s=_TIMEOUT_S) as robot,
    ):
        if _is_balancing(robot) and (obstacle := _sit(machine, robot)):
            require_consent_to_topple(machine.consent, obstacle)
            robot.stop()
            machine.say(
                f"warning: the robot cannot sit ({obstacle}), so it will stand with no balance "
                f"and may topple. Hold it; this goes on in {_TIME_TO_REACT_S} s"
            )
            _wait(robot, _TIME_TO_REACT_S)
    health.wait_until_safe(machine)


def require_consent_to_topple(consent: Callable[[str], bool], obstacle: str) -> None:
    if not consent(
        f"The robot cannot sit ({obstacle}), so it will lose its balance and may topple. "
        "Will you hold it?"
    ):
        raise Declined(
            f"the robot cannot sit ({obstacle}), and a restart would drop its balance",
            expected="a robot that sits or lies, or someone who holds it",
            found=obstacle,
            fix="nothing was switched; run `duckboard rest` first, or hold it and give --yes",
        )


def _is_balancing(robot: Robot) -> bool:
    if not robot.policies().homed:
        return False
    state = next(robot.states(_FRAMES_PER_S))
    return state.policy not in _NO_POLICY_DRIVES and not state.safety.fallen


def _sit(machine: Machine, robot: Robot) -> str | None:
    """Returns what kept it from sitting."""
    if not robot.policies().sitting:
        try:
            robot.do("sit_toggle")
        except Refused as refusal:
            return refusal.found
        machine.say("sitting the robot down, since nothing balances it during a restart")
    _wait(robot, _DESCENT_S)
    return None if robot.policies().sitting else "it accepted the sit, and did not do it"


def _wait(robot: Robot, seconds: int) -> None:
    """By the robot's own ticks, which a stalled loop does not make."""
    for _ in islice(robot.states(_FRAMES_PER_S), seconds * _FRAMES_PER_S):
        pass

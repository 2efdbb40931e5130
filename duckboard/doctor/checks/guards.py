"""What the agent's guards have done: stops, falls, lost reads and limited commands."""

from collections.abc import Iterator

from duckboard import robot
from duckboard.control.joint_range import range_faults
from duckboard.doctor.catalog import DOUBT, WARNING
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, finding, from_fault
from duckboard.protocol.health import Reason

_STOPS = {
    "stopped.runaway": (
        "robot.runaway",
        "its policy ran away, and was stopped",
        "put another policy in that slot before you enable it again",
    ),
    "stopped.joint_stalled": (
        "robot.joint_stalled",
        "a joint stalled in a ramp",
        "free that joint, or fit its horn again; then enable it",
    ),
    "stopped.parked": (
        "robot.parked",
        "it could not get up, and is parked",
        "stand it up and enable it; if it falls again, `duckboard report` says how",
    ),
}
_OTHER_STOP = ("robot.stopped", "the agent stopped it", "mend what was found, and enable it again")
_LIMITED = {"max_velocity": "speed", "max_head": "head angle", "max_pose": "body pose"}
_OFTEN_FALLS, _OFTEN_S = 3, 120  # at least so many, and one in each such span


def guard_findings(evidence: Evidence) -> Iterator[Finding]:
    health = evidence.daemon.health
    for reason in (*health.reasons, *health.warnings):
        if reason.code.startswith("stopped."):
            yield _stop(reason)
        elif reason.code == "body.lost_reads":
            yield finding(
                "servos.lost_reads",
                "many reads of the servos are lost",
                expected="a few a minute",
                found=reason.text,
                fix="support the robot, and wiggle each cable while this names the first bad link",
                command=evidence.servo_command("watch"),
            )
    angles = dict(zip(robot.JOINT_NAMES, evidence.daemon.state.joints, strict=False))
    yield from (from_fault("servos.out_of_range", fault) for fault in range_faults(angles))
    yield from _falls(evidence)
    yield from _commands(evidence)
    yield from _detector(evidence)


def _detector(evidence: Evidence) -> Iterator[Finding]:
    agent = evidence.daemon.agent
    for code, text in zip(agent.warning_codes, agent.warnings, strict=False):
        if code == "pickup.unusable":
            yield finding(
                "robot.no_detector",
                "its pick-up detector does not run",
                expected="a detector that passes the gate",
                found=text,
                fix="correct or remove `model` under [pickup], and restart the agent",
            )


def _stop(reason: Reason) -> Finding:
    id, message, fix = _STOPS.get(reason.code, _OTHER_STOP)
    expected = "a policy that drives until it is told to stop"
    return finding(id, message, expected=expected, found=reason.text, fix=fix)


def _falls(evidence: Evidence) -> Iterator[Finding]:
    agent = evidence.daemon.agent
    advice = {
        "expected": "a robot that stays up",
        "fix": evidence.places.complete(
            "`duckboard fit report.tar.gz` says whether a worn part or the policy is to blame, "
            "and `duckboard selftest` tests the servos"
        ),
        "command": evidence.client_command("report", "--out", "report.tar.gz"),
    }
    if agent.falls_in_run > 1:
        found = f"{agent.falls_in_run} falls in a row, of which the first is recorded"
        yield finding("robot.keeps_falling", "it keeps falling", found=found, **advice)
    elif agent.falls >= max(_OFTEN_FALLS, agent.uptime_s / _OFTEN_S):
        found = f"{agent.falls} falls in the {agent.uptime_s / 60:.0f} min since the agent started"
        message = f"it has fallen {agent.falls} times lately"
        yield finding(
            "robot.keeps_falling", message, found=found, severity=WARNING, effect=DOUBT, **advice
        )


def _commands(evidence: Evidence) -> Iterator[Finding]:
    daemon = evidence.daemon
    if daemon.agent.body_pose_active:
        yield finding(
            "robot.body_pose",
            "a client left a body pose active, so `move` does nothing",
            expected="no body pose while it is asked to walk",
            found="an active robot.pose",
            fix="press D-pad left on the gamepad, or send robot.pose with active: false",
        )
    if daemon.state.safety.picked_up:
        yield finding(
            "robot.picked_up",
            "it has paused, since it seems to be picked up",
            expected="feet on the floor",
            found="the pick-up detector's pause",
            fix="put it down; if it is on the floor, set enabled = false under [pickup]",
        )
    if limited := [what for name, what in _LIMITED.items() if name in daemon.agent.limited_by]:
        yield finding(
            "robot.limited",
            f"a client asks for more {' and '.join(limited)} than the limit, and gets the limit",
            expected="commands within the limits",
            found=f"limited_by {', '.join(daemon.agent.limited_by)}",
            fix="send m/s, rad/s and rad; the limits are under [duckboard.guards]",
        )

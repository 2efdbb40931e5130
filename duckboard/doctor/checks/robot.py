"""The robot's posture, and the states that keep it from walking."""

from collections.abc import Iterator

from duckboard.config.agent_env import AGENT_ENV, read_agent_env
from duckboard.doctor.answers import Answers
from duckboard.doctor.checks.guards import guard_findings
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, Result, finding

_STATES = {
    "robot.fake_body": "fake body",
    "robot.policy_disabled": "policies off",
    "robot.fallen": "fallen",
    "robot.not_enabled": "not enabled",
    "robot.seated": "seated",
    "robot.roller_mode": "roller mode",
    "robot.no_commands": "no commands",
}


def check(evidence: Evidence) -> Result:
    daemon, findings = evidence.daemon, list(_findings(evidence))
    states = [_STATES[each.id] for each in findings]
    if not (daemon.agent or daemon.state):
        return Result(", ".join([*states, "no daemon reports its state"]), findings, skipped=True)
    if _is_enabled(daemon):
        states.insert(0, f"enabled ({daemon.agent.policy or daemon.state.policy})")
    if daemon.agent.body == "sim":
        states.append("in the simulator")
    if (posture := daemon.agent.posture) and posture not in states:
        states.append(f"posture {posture}")
    if daemon.agent.falls:
        states.append(f"falls since the start: {daemon.agent.falls}")
    facts = {"agent": daemon.agent.to_json() or None}
    return Result(", ".join(states), [*guard_findings(evidence), *findings], facts=facts)


def _findings(evidence: Evidence) -> Iterator[Finding]:
    daemon, policy = evidence.daemon, evidence.settings.policy
    paused, reported = False, daemon.policies.enabled
    for each in _pauses(evidence, daemon, policy.enabled if reported is None else reported):
        paused = paused or each.id != "robot.fake_body"
        yield each
    if (daemon.policies.mode or policy.mode) == "roller":
        yield finding(
            "robot.roller_mode",
            "it is in roller mode, so it rolls",
            expected="walk mode",
            found="roller mode",
            fix='take the rollers off, set mode = "walk" under [policy], and restart the daemon',
        )
    if not paused and _lacks_commands(daemon, evidence.settings.safety.deadman_ms):
        yield finding(
            "robot.no_commands",
            "no commands to move are arriving",
            expected=f"a robot.move at least every {evidence.settings.safety.deadman_ms:g} ms",
            found="none",
            fix="check that the gamepad is on and paired, or drive it from here",
            command=evidence.client_command("drive"),
        )


def _planned_body(evidence: Evidence) -> str | None:
    may_be_running = evidence.socket and not evidence.daemon.nobody_listens
    if may_be_running or evidence.driver != "duckboard":
        return None
    return read_agent_env(evidence.root).body


def _pauses(evidence: Evidence, daemon: Answers, policies_on: bool) -> Iterator[Finding]:
    if (daemon.agent.body or _planned_body(evidence)) == "fake":
        yield finding(
            "robot.fake_body",
            "the agent drives a fake body",
            expected="the servo bus",
            found="--body fake, or DUCKBOARD_BODY=fake",
            fix=f"take DUCKBOARD_BODY out of {AGENT_ENV}, and restart the agent",
        )
    if not policies_on:
        yield finding(
            "robot.policy_disabled",
            "policy.enabled is false",
            expected="true",
            found="false",
            fix="set enabled = true under [policy] in robotd.toml, and restart the daemon",
        )
    if daemon.agent.fallen or daemon.state.safety.fallen:
        yield finding(
            "robot.fallen",
            "it has fallen",
            expected="an upright trunk",
            found="a trunk that lies",
            fix="stand it up; if it is upright, `version` under [board] names the wrong board",
        )
    if _is_enabled(daemon) is False:
        yield finding(
            "robot.not_enabled",
            "it is not enabled",
            expected="a policy that drives",
            found="a held pose, as after every start of the daemon",
            fix="hold it upright, then press Start on the gamepad or run this; it will move",
            command=evidence.client_command("enable"),
        )
    if daemon.policies.sitting:
        yield finding(
            "robot.seated",
            "it is seated",
            expected="a standing robot",
            found="a seated one",
            fix="let it stand up; it will move",
            command=evidence.client_command("do", "sit_toggle"),
        )


def _is_enabled(daemon: Answers) -> bool | None:
    if daemon.agent:
        return daemon.agent.enabled
    return daemon.state.policy != "held" if daemon.state else None


def _lacks_commands(daemon: Answers, deadman_ms: float) -> bool:
    if daemon.agent:
        age_ms = daemon.agent.command_age_ms
        return age_ms is None or age_ms > deadman_ms
    move = daemon.state.move
    return bool(move and ("deadman" in move.limited_by or not any(move.requested)))

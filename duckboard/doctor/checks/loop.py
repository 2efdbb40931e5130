"""The control loop's rate. Judged from its numbers, since robotd's `degraded` hides a stall."""

from collections.abc import Iterator

from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, Result, finding, skipped
from duckboard.protocol.health import LoopHealth

# Loading the policies costs a few ticks, which would be a large share of the first ones.
_FORGIVEN_MISSES = 25
# Of the shortfall that is unhealthy: with 45 of 50 Hz, this is 2 % of the ticks.
_SHARE_OF_THE_LIMIT = 0.2


def check(evidence: Evidence) -> Result:
    loop = evidence.daemon.health.control_loop
    if not loop:
        return skipped("no daemon reports on its loop")
    rate = "-" if loop.achieved_hz is None else f"{loop.achieved_hz:.1f}"
    missed = f"{loop.missed:,} of {loop.periods:,} ticks missed"
    return Result(f"{rate} of {loop.target_hz:g} Hz, {missed}", list(_findings(evidence, loop)))


def _findings(evidence: Evidence, loop: LoopHealth) -> Iterator[Finding]:
    limits, hz, achieved = evidence.settings.update_gate, loop.target_hz, loop.achieved_hz
    stall_ms = 1000 * limits.stall_periods / hz
    find_the_cause = {
        "fix": "cool the board, stop other programs, or use a smaller policy; bench shows which",
        "command": evidence.client_command("bench"),
    }
    if loop.last_tick_age_ms > stall_ms:
        yield finding(
            "loop.stalled",
            "the control loop has stalled",
            expected=f"a tick within the last {stall_ms:.0f} ms",
            found=f"none for {loop.last_tick_age_ms:,} ms",
            fix="support the robot, and restart the daemon",
            command=evidence.restart_command,
        )
    elif achieved is not None and achieved < limits.min_achieved_hz:
        yield finding(
            "loop.slow",
            f"the control loop runs at {achieved:.1f} Hz",
            expected=f"{hz:g} Hz, and at least {limits.min_achieved_hz:g}",
            found=f"{achieved:.1f} Hz",
            **find_the_cause,
        )
    if limits.min_achieved_hz:
        share = _SHARE_OF_THE_LIMIT * max(hz / limits.min_achieved_hz - 1, 0)
        if loop.missed > _FORGIVEN_MISSES + share * loop.ticks:
            yield finding(
                "loop.missed_ticks",
                f"the control loop has missed {loop.missed:,} ticks",
                expected=f"at most {share:.0%} of them",
                found=f"{loop.missed:,} of {loop.periods:,} since the daemon started",
                **find_the_cause,
            )
    if error := evidence.daemon.agent.step_error:
        yield finding(
            "loop.step_failed",
            error,
            expected="finite actions at every step",
            found=f"{evidence.daemon.agent.step_failures} failed steps since the start",
            fix="use another policy in that slot; the state folder has a recording of the failure",
        )

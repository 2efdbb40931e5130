"""Each slot's verdict from the twin. The twin is an estimate, so this is a warning at most."""

from collections.abc import Iterator

from msgspec.structs import replace

from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, finding
from duckboard.errors import Fault
from duckboard.model.errors import HarmfulPolicy
from duckboard.policy.verdict import Verdict
from duckboard.slots.tuning import SlotTuning
from duckboard.slots.validation import Validation

Verdicts = dict[str, tuple[str, str]]
"""By role: the verdict, and its reason."""


def verdicts(evidence: Evidence, slots: Validation[Verdict]) -> Verdicts:
    """The agent's own. An override that it did not try, as after a take-over, is tried here."""
    found: Verdicts = {}
    on_twin = evidence.daemon.agent.body in ("bus", "twin") and evidence.settings.duckboard.trial
    for role, ran in evidence.daemon.slots.items():
        on_disk = slots.outcomes[role].opened if role in slots.outcomes else None
        triable = on_twin and ran.overridden and on_disk and on_disk.digest == ran.digest
        if ran.trial:
            told = zip(ran.warning_codes, ran.warnings, strict=False)
            found[role] = ran.trial, "; ".join(t for code, t in told if code.startswith("trial."))
        elif triable and (verdict := _try(evidence, slots, role)):
            found[role] = verdict
    return found


def findings(evidence: Evidence, found: Verdicts) -> Iterator[Finding]:
    for role, (verdict, reason) in found.items():
        if verdict != "passed":
            yield finding(
                "policy.failed_trial" if verdict == "failed" else "policy.inconclusive",
                f"{role}: {reason}",
                expected="a policy that keeps the twin upright",
                found=str(evidence.daemon.slots[role].path),
                fix="hold the robot when it first drives; `duckboard trial --explain` says more",
            )


def _try(evidence: Evidence, slots: Validation[Verdict], role: str) -> tuple[str, str] | None:
    from duckboard.trial.lineup import Lineup
    from duckboard.trial.short import short_trial

    tunings = {
        name: SlotTuning(**{k: v for k, v in ran.tuning.items() if hasattr(SlotTuning, k)})  # type: ignore[arg-type]
        for name, ran in evidence.daemon.slots.items()
        if ran.tuning
    }
    policy = replace(slots.plan.policy, mode=evidence.daemon.policies.mode)
    live = replace(slots, plan=replace(slots.plan, policy=policy))
    lineup = Lineup.of(role, live, evidence.settings, tunings)
    try:
        card = evidence.if_time_allows(lambda gate: short_trial(gate, lineup))
    except Fault as fault:
        return "failed" if isinstance(fault, HarmfulPolicy) else "inconclusive", fault.message
    if not card:
        return None
    reason = "".join(f": {reason}" for reason in card.reasons[:1])
    return card.verdict.value, f"its trial on the twin: {card.verdict.value}{reason}"

"""Every slot through the gate, as the daemon does when it starts."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from duckboard.config.layers import Config
from duckboard.config.settings import SLOTS
from duckboard.doctor.catalog import CATALOG, NONE, STOPS, STOPS_A_START
from duckboard.doctor.checks import trials
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import (
    Finding,
    Result,
    finding,
    from_fault,
    no_permission,
    skipped,
)
from duckboard.errors import ConfigFault, Fault, Notice
from duckboard.model.declarations import Contradiction
from duckboard.model.errors import MissingPolicy
from duckboard.policy.verdict import Verdict
from duckboard.protocol.jsonrpc import Json
from duckboard.slots.validation import Outcome, Validation

Slots = Validation[Verdict]
# No sign of a fault: absent metadata, and what the runtime check judges on the real robotd.
_HARMLESS = ("policy.unverified", "policy.newer_than_stock")


def check(evidence: Evidence) -> Result:
    slots = evidence.slots.result()
    if slots is None:
        return skipped("the config cannot be read")
    verdicts = trials.verdicts(evidence, slots)
    facts = {"slots": list(_rows(evidence, slots, verdicts))}
    if not slots.plan.policy.enabled:
        return Result("policy.enabled is false, so no file was opened", (), True, facts)
    if slots.runtime_fault:
        return Result("onnxruntime fails on any file", (), True, facts)
    findings = [*_defaults(evidence, slots), *_warnings(evidence, slots)]
    findings += trials.findings(evidence, verdicts)
    for role, outcome in slots.outcomes.items():
        if outcome.error and outcome.error is not outcome.default_fault:
            findings.append(_override(evidence, slots, role, outcome.error))
        elif not outcome.error and (ran := evidence.daemon.slots.get(role)) and ran.error:
            findings.append(_refused(evidence, role, outcome, ran.error))
    used = [each for each in slots.outcomes.values() if each.choice.path or each.error]
    passed = f"{sum(not each.error for each in used)} of {len(used)}"
    if not isinstance(evidence.runtime.result(), str):
        return Result(
            f"no onnxruntime; {passed} are models, by their headers", findings, True, facts
        )
    tried = ", ".join(f"{role} {verdict}" for role, (verdict, _) in verdicts.items())
    summary = f"{passed} pass the gate, from {slots.plan.folder}"
    return Result(f"{summary}; on the twin: {tried}" if tried else summary, findings, facts=facts)


def _defaults(evidence: Evidence, slots: Slots) -> Iterator[Finding]:
    """One broken file of the set keeps every policy from running."""
    faults = {role: o.default_fault for role, o in slots.outcomes.items() if o.default_fault}
    fatal = {"effect": STOPS_A_START, "explains": ("daemon.unhealthy", "robot.not_enabled")}
    restore = (
        f"copy the whole set to {slots.plan.folder} again, and restart robotd"
        if evidence.driver == "robotd"
        else f"install a policy set: {evidence.root_command('release', 'install', 'ARCHIVE')}"
    )
    none_opened = not any(o.opened and not o.choice.overridden for o in slots.outcomes.values())
    absent = [f.path.name for f in faults.values() if isinstance(f, MissingPolicy) and f.path]
    if none_opened and len(absent) == len(faults) > 1:
        exists = os.path.isdir(evidence.root.locate(slots.plan.folder))
        yield finding(
            "policy.set_missing",
            f"there is no policy set in {slots.plan.folder}",
            expected=", ".join(absent),
            found="none of these files" if exists else "no such folder",
            fix=f"{slots.advice}; or {restore}" if slots.advice else restore,
            **fatal,
        )
        return
    # A manifest's fault is that of every file beside it.
    for path, fault in {fault.path: fault for fault in faults.values()}.items():
        roles = ", ".join(role for role, each in faults.items() if each.path == path)
        yield _from_gate(roles, fault, fix=f"{fault.fix}; or {restore}", **fatal)


def _override(evidence: Evidence, slots: Slots, role: str, fault: Fault) -> Finding:
    config, daemon = evidence.config.result(), evidence.daemon
    assert isinstance(config, Config)
    by_slot = role in SLOTS and getattr(slots.plan.policy, role) is not None
    key = f"policy.{role}" if by_slot else "policy.skill"
    source = config.sources.get(key)
    explains = ["daemon.degraded", "daemon.change_failed"]
    # robotd loses every policy to one bad skill.
    if daemon.name == "robotd" and not by_slot:
        explains.append("daemon.unhealthy")
    resettable = by_slot and daemon.name and source == config.write_path
    undo = "go back to the default" if resettable else f"remove it from {key} in {source}"
    found = _from_gate(
        role,
        fault,
        fix=fault.fix if isinstance(fault, ConfigFault) else f"{fault.fix}; or {undo}",
        command=evidence.client_command("reset", role) if resettable else None,
        explains=tuple(explains),
    )
    instead = slots.outcomes[role].opened and not fault.denied
    return replace(found, message=f"{found.message}, so the default is used") if instead else found


def _from_gate(roles: str, fault: Fault, **fields: object) -> Finding:
    if fault.denied:
        return no_permission(fault.path)
    id = "config.slot" if isinstance(fault, ConfigFault) else fault.code
    return from_fault(
        id if id in CATALOG else "policy.refused",
        fault,
        f"{roles}: {fault}",
        subject=fault.path and str(fault.path),
        **fields,
    )


def _refused(evidence: Evidence, role: str, outcome: Outcome[Verdict], error: str) -> Finding:
    by_trial = evidence.daemon.slots[role].error_code == "policy.failed_trial"
    return finding(
        "policy.failed_trial" if by_trial else "policy.refused",
        f"{role}: the daemon did not load a policy: {error}",
        expected="no error in this slot, since the file that the config names passes the gate",
        found=error,
        fix="mend what the daemon names, then have it load the slot again",
        command=load_again(evidence, role, outcome),
        **({"explains": ("daemon.degraded",)} if by_trial else {}),
    )


def load_again(evidence: Evidence, role: str, outcome: Outcome[Verdict]) -> str:
    """The command that makes the daemon run what the config and the disk now hold."""
    slots = evidence.slots.result()
    if evidence.daemon.name != "duckboard" or role not in SLOTS or not slots:
        return evidence.restart_command
    if getattr(slots.plan.policy, role) is None:
        return evidence.client_command("reset", role)
    ran = evidence.daemon.slots.get(role)
    tuning = ran.tuning if ran and ran.path == str(outcome.choice.path) else None
    flags = [f"--{name.replace('_', '-')}={value:g}" for name, value in (tuning or {}).items()]
    path = outcome.choice.path or "none"
    return evidence.client_command("load", role, path, "--in-place", *flags)


def _warnings(evidence: Evidence, slots: Slots) -> Iterator[Finding]:
    opened = {role: each.opened for role, each in slots.outcomes.items() if each.opened}
    synthetic = [role for role, verdict in opened.items() if verdict.synthetic]
    verdict = evidence.verdict.result()
    on_bus = evidence.daemon.has_real_body if evidence.daemon.name else verdict and verdict.on_bus
    if synthetic and on_bus:
        # Our agent refuses the file and runs the default. robotd runs it.
        walks_on_it = evidence.driver == "robotd" and "walk" in synthetic
        yield finding(
            "policy.synthetic",
            f"{', '.join(synthetic)}: a synthetic policy cannot balance a real robot",
            expected="a trained policy",
            found=f"random weights in {opened[synthetic[0]].path}",
            fix="load a trained policy into that slot, or reset it",
            explains=("policy.refused",),
            effect=STOPS if walks_on_it else NONE,
        )
    unfit = verdict.unfit if verdict and evidence.driver != "robotd" else {}
    for role, fault in unfit.items():
        # A daemon that was asked has refused the file itself, or was told to allow it.
        if role not in synthetic and not evidence.daemon.name:
            yield _from_gate(role, fault)
    roles: dict[Notice, list[str]] = {}
    for role in opened:
        for warning in slots.outcomes[role].warnings:
            if warning.code not in _HARMLESS:
                roles.setdefault(warning, []).append(role)
    for warning, named in roles.items():
        if isinstance(warning, Contradiction):
            message = f"{', '.join(named)}: {warning.message}"
            yield finding(
                "policy.suspect",
                message,
                expected=warning.expected,
                found=warning.found,
                fix=warning.fix,
            )
            continue
        slow = warning.code == "policy.slow"
        yield finding(
            "policy.slow" if slow else "policy.suspect",
            f"{', '.join(named)}: {warning}",
            expected="a step well inside the tick" if slow else "a policy exported for this robot",
            found=str(opened[named[0]].path),
            fix="use another policy in that slot, or export this one again",
        )


def _rows(evidence: Evidence, slots: Slots, verdicts: trials.Verdicts) -> Iterator[Json]:
    for role, row in slots.rows().items():
        opened = slots.outcomes[role].opened
        yield {
            **row.to_json(),
            "running_digest": ran.digest if (ran := evidence.daemon.slots.get(role)) else None,
            "trial": verdicts[role][0] if role in verdicts else None,
            "needs_runtime": opened.needs_runtime if opened else None,
        }

"""Prints slots, for `check` without paths and for the socket's clients."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from duckboard.cli.output import echo, echo_fault, echo_json
from duckboard.paths import Root

if TYPE_CHECKING:
    from duckboard.policy.gate import Gate
    from duckboard.protocol.policies import Slot


def echo_slots(slots: Iterable["Slot"]) -> None:
    for slot in slots:
        notes = [slot.origin, "override" if slot.overridden else None, (slot.digest or "")[:12]]
        detail = f"  ({', '.join(filter(None, notes))})" if any(notes) else ""
        echo(f"  {slot.slot:<12} {slot.path or 'off'}{detail}")
        if slot.error:
            echo(f"  {'':<12} error: {slot.error}")


def check_slots(
    gate: "Gate",
    config_file: Path | None,
    policy_dir: Path | None,
    root: Root,
    run: bool,
    as_json: bool,
) -> int:
    """Run the startup validation, print it, and return the exit code."""
    from duckboard.config.layers import read_config
    from duckboard.config.settings import SLOTS
    from duckboard.config.slots import plan_slots
    from duckboard.config.validation import validate_slots
    from duckboard.protocol.policies import Slot

    config = read_config(config_file, root)
    plan = plan_slots(config.settings.policy, policy_dir, root)
    runtime = gate.runtime()
    result = validate_slots(plan, lambda path: gate.validate(path, run=run, root=root))
    if result.runtime_fault:
        raise result.runtime_fault
    faults = {"ignored config": config.upper_fault} if config.upper_fault else {}
    verdict = "unhealthy" if result.broken else "degraded" if faults or result.errors else "healthy"
    warnings = [*config.warnings, *plan.warnings]
    if not plan.policy.enabled:
        warnings.append(
            "policy.enabled is false, so no file was opened and the robot will not walk"
        )
    for role, outcome in result.outcomes.items():
        warnings += (
            [f"{role}: {text}" for text in outcome.opened.warnings] if outcome.opened else []
        )
    if as_json:
        echo_json(
            {
                "ok": verdict == "healthy",
                "verdict": verdict,
                "runtime": runtime,
                "mode": plan.policy.mode,
                "config_error": config.upper_fault.to_json() if config.upper_fault else None,
                "warnings": warnings,
                "slots": result.slots_json(),
                "skills": result.skills_json(),
            }
        )
        return int(verdict != "healthy")
    echo(f"{verdict}: {plan.policy.mode} mode, onnxruntime {runtime}")
    extra_skills = [
        {"slot": skill["name"], **skill}
        for skill in result.skills_json()
        if skill["name"] not in SLOTS[4:]
    ]
    echo_slots(map(Slot.read, [*result.slots_json(), *extra_skills]))
    for warning in warnings:
        echo(f"warning: {warning}")
    errors = {role: outcome.error for role, outcome in result.outcomes.items() if outcome.error}
    for label, fault in {**faults, **errors}.items():
        echo_fault(fault, label=label)
    return int(verdict != "healthy")

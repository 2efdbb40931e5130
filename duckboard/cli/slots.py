"""Prints slots, for `check` without paths and for the socket's clients."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from duckboard.cli.output import echo, echo_fault

if TYPE_CHECKING:
    from duckboard.protocol.policies import Slot
    from duckboard.slots.verdict import ConfigVerdict


def spell_tuning(tuning: Mapping[str, float]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in tuning.items())


def echo_slots(slots: Iterable["Slot"]) -> None:
    for slot in slots:
        notes = [slot.origin, "override" if slot.overridden else None, (slot.digest or "")[:12]]
        detail = f"  ({', '.join(filter(None, notes))})" if any(notes) else ""
        echo(f"  {slot.slot:<12} {slot.path or 'off'}{detail}")
        more = [f"from {slot.source}"] if slot.source not in (None, slot.path) else []
        more += [spell_tuning(slot.tuning)] if slot.tuning else []
        if slot.trial:
            more.append(f"trial {slot.trial}")
        if slot.probation:
            more.append("on probation")
        if more:
            echo(f"  {'':<12} {'; '.join(more)}")
        if slot.error:
            echo(f"  {'':<12} error: {slot.error}")


def echo_config_verdict(verdict: "ConfigVerdict", runtime: str) -> None:

    slots = verdict.slots
    word = "loads, but is refused on the bus" if verdict.word == "refused" else verdict.word
    echo(f"{word}: {slots.plan.policy.mode} mode, onnxruntime {runtime}")
    echo_slots(slots.rows().values())
    for warning in verdict.warnings:
        echo(f"warning: {warning}")
    if verdict.config.upper_fault:
        echo_fault(verdict.config.upper_fault, label="ignored config")
    for role, outcome in slots.outcomes.items():
        if outcome.error:
            echo_fault(outcome.error, label=role)
    for subject, fault in verdict.bus_refusals.items():
        what = "to start" if subject == "bus" else subject
        echo(f"on the bus, the agent will refuse {what}: {fault}")
        echo(f"  fix:      {fault.fix}")

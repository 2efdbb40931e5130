"""Prints a robot's status, its slots, and how a change of policies ended."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from duckboard.cli.output import echo, echo_fault, echo_folded, echo_json, echo_warning
from duckboard.errors import Fault
from duckboard.robot import CONTROL_HZ
from duckboard.text import SHORT_DIGEST, is_store_path, short_store_paths

if TYPE_CHECKING:
    from duckboard.client.snapshot import Snapshot
    from duckboard.client.swaps import Swap
    from duckboard.protocol.policies import Slot
    from duckboard.slots.verdict import ConfigVerdict

_UNDER_SLOT = " " * 15
_QUIET_S = 1.0  # a change that ends by then needs no word of its progress


def echo_status(snapshot: "Snapshot") -> None:
    from duckboard.doctor.monitor import explained_limits

    health, policies, agent = snapshot.health, snapshot.policies, snapshot.agent
    summary = health.summary
    for error in filter(None, (slot.error for slot in policies.slots)):
        summary = summary.replace(error, "see its error below")
    echo_folded("", short_store_paths(summary))
    daemon = f"{snapshot.hello.daemon} {snapshot.hello.daemon_version}"
    if agent:
        echo(f"daemon   {daemon}, {agent.body} body, onnxruntime {agent.runtime or '-'}")
        state = ["enabled" if agent.enabled else "not enabled", agent.policy]
        state += {True: ["torque on"], False: ["torque off"], None: []}[agent.torque]
        if agent.posture:
            state.append(f"posture {agent.posture}")
        if agent.fallen:
            state.append("fallen")
        if agent.phase == "picked_up":
            state.append("picked up")
        echo(f"robot    {', '.join(state)}")
        if agent.falls:
            falls = f"{agent.falls} since the start"
            if agent.falls_in_run > 1:
                falls += f", {agent.falls_in_run} of them in a row just now"
            echo(f"falls    {falls}")
        posed = ["body_pose"] if agent.body_pose_active else []
        for limit in explained_limits([*agent.limited_by, *posed]):
            echo(f"limited  {limit}")
    else:
        echo(f"daemon   {daemon}")
    if loop := health.control_loop:
        rate = f"{loop.achieved_hz:.1f}" if loop.achieved_hz else "-"
        echo(f"loop     {rate} of {loop.target_hz:g} Hz, {loop.ticks} ticks, {loop.missed} missed")
    if battery := health.battery:
        echo(f"battery  {battery.volts:.2f} V, {battery.percent:.0f} %")
    if motors := health.motors:
        echo(f"motors   {motors.max_c:.0f} C at most ({motors.hottest})")
    if health.cpu_temp_c is not None:
        throttled = health.cpu_throttle and health.cpu_throttle.level
        echo(f"cpu      {health.cpu_temp_c:.0f} C{', throttled' if throttled else ''}")
    notes = [f"{policies.mode} mode"]
    if policies.enabled is False:
        notes.append("policy.enabled is false")
    if policies.pending:
        notes.append("a change is under way")
    echo(f"slots    {', '.join(notes)}")
    echo_slots(policies.slots)
    echo(f"skills   {', '.join(policies.skills) or 'none'}")
    if policies.change_error:
        echo_folded("error: ", short_store_paths(policies.change_error))
    if agent.step_error:
        echo_warning(f"{agent.step_failures} failed steps; the last: {agent.step_error}")
    for warning in (*(each.text for each in health.warnings), *agent.warnings):
        echo_warning(warning)
    echo_slot_warnings(policies.slots)


def echo_slot_warnings(slots: Iterable["Slot"]) -> None:
    for slot in slots:
        for warning in slot.warnings:
            echo_warning(f"{slot.slot}: {warning}")


def spell_tuning(tuning: Mapping[str, float]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in tuning.items())


def spell_step(step_ms: float) -> str:
    return f"{step_ms:.3f} ms a step on this machine; a tick has {1000 / CONTROL_HZ:g} ms"


def echo_slots(slots: Iterable["Slot"], *, errors: bool = True) -> None:
    for slot in slots:
        digest, name = (slot.digest or "")[:SHORT_DIGEST], slot.path or "off"
        if digest and is_store_path(name):
            name = PurePosixPath(name).name
        notes = [slot.origin, "override" if slot.overridden else None, digest]
        detail = f"  ({', '.join(filter(None, notes))})" if any(notes) else ""
        echo(f"  {slot.slot:<12} {short_store_paths(name)}{detail}")
        more = [f"from {slot.source}"] if slot.source not in (None, slot.path) else []
        more += [spell_tuning(slot.tuning)] if slot.tuning else []
        if slot.trial:
            more.append(f"trial {slot.trial}")
        if slot.probation:
            more.append("on probation")
        if more:
            echo_folded(_UNDER_SLOT, "; ".join(more))
        if slot.error and errors:
            echo_folded(f"{_UNDER_SLOT}error: ", short_store_paths(slot.error))


def echo_config_verdict(verdict: "ConfigVerdict", runtime: str) -> None:
    slots = verdict.slots
    word = "loads, but is refused on the bus" if verdict.word == "refused" else verdict.word
    echo(f"{word}: {slots.plan.policy.mode} mode, onnxruntime {runtime}")
    for role, row in slots.rows().items():
        echo_slots([row], errors=False)  # each follows in full
        opened = slots.outcomes[role].opened
        if opened and (provenance := str(slots.outcomes[role].declared.provenance)):
            echo_folded(_UNDER_SLOT, provenance)
        if opened and opened.step_ms is not None:
            echo(_UNDER_SLOT + spell_step(opened.step_ms))
    for warning in verdict.warnings:
        echo_warning(warning)
    if verdict.config.upper_fault:
        echo_fault(verdict.config.upper_fault, label="ignored config")
    for role, outcome in slots.outcomes.items():
        if outcome.error:
            echo_fault(outcome.error, label=role)
        if outcome.default_fault and outcome.default_fault is not outcome.error:
            echo_fault(outcome.default_fault, label=f"{role}'s default")
    for subject, fault in verdict.bus_refusals.items():
        what = "to start" if subject == "bus" else subject
        echo_folded(f"on the bus, the agent will refuse {what}: ", short_store_paths(fault))
        echo_folded("  fix:      ", fault.fix)


def echo_swap(swap: "Swap", as_json: bool) -> None:
    if as_json:
        echo_json({"ok": True, **swap.to_json()})
        return
    for warning in swap.warnings:
        echo_warning(warning)
    echo_slot_warnings(swap.slots)
    echo(swap.reason or ("swapped:" if swap.unhealthy else "swapped; now running:"))
    echo_slots(swap.slots)
    if swap.unhealthy:
        echo_warning(f"the robot is unhealthy: {swap.unhealthy}")


def progress_teller() -> Callable[[str], None]:
    started, told = time.monotonic(), None

    def tell(progress: str) -> None:
        nonlocal told
        if progress != told and time.monotonic() - started >= _QUIET_S:
            told = progress
            echo(progress, err=True)

    return tell


@contextlib.contextmanager
def naming(copy: str, source: str) -> Iterator[None]:
    """A fault speaks of the file that the user gave, not of its copy on the robot."""
    try:
        yield
    except Fault as fault:
        fault.message = fault.message.replace(f"{copy}: ", f"{source}: ")
        raise

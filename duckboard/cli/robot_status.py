"""Prints what a daemon says of itself. robotd says less than our agent."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from duckboard.cli.output import echo
from duckboard.cli.slots import echo_slots

if TYPE_CHECKING:
    from duckboard.client.snapshot import Snapshot
    from duckboard.protocol.policies import Slot


def echo_status(snapshot: "Snapshot") -> None:
    from duckboard.doctor.monitor import explained_limits

    health, policies, agent = snapshot.health, snapshot.policies, snapshot.agent
    echo(health.summary)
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
        echo(f"error: {policies.change_error}")
    if agent.step_error:
        echo(f"warning: {agent.step_failures} failed steps; the last: {agent.step_error}")
    for warning in (*(each.text for each in health.warnings), *agent.warnings):
        echo(f"warning: {warning}")
    echo_slot_warnings(policies.slots)


def echo_slot_warnings(slots: Iterable["Slot"]) -> None:
    for slot in slots:
        for warning in slot.warnings:
            echo(f"warning: {slot.slot}: {warning}")

"""Prints a daemon's answers. robotd sends fewer fields than our agent, so each may be absent."""

from duckboard.cli.output import echo
from duckboard.cli.slots import echo_slots
from duckboard.protocol.jsonrpc import Json


def echo_status(hello: Json, health: Json, policies: Json, agent: Json | None = None) -> None:
    word = (
        "healthy"
        if health.get("healthy")
        else "degraded"
        if health.get("degraded")
        else "unhealthy"
    )
    echo(f"{word}: {health['reason']}" if health.get("reason") else word)
    daemon = f"{hello.get('daemon', 'robotd')} {hello.get('daemon_version')}"
    if agent:
        echo(f"daemon   {daemon}, {agent['body']} body, onnxruntime {agent['runtime'] or '-'}")
        state = ["enabled" if agent["enabled"] else "not enabled", agent["policy"]]
        state += {True: ["torque on"], False: ["torque off"], None: []}[agent["torque"]]
        echo(f"robot    {', '.join(state + ['fallen'] * agent['fallen'])}")
    else:
        echo(f"daemon   {daemon}")
    if loop := health.get("control_loop"):
        rate = f"{hz:.1f}" if (hz := loop.get("achieved_hz")) else "-"
        counts = f"{loop.get('ticks')} ticks, {loop.get('missed')} missed"
        echo(f"loop     {rate} of {loop.get('target_hz', 0):g} Hz, {counts}")
    if battery := health.get("battery"):
        echo(f"battery  {battery['volts']:.2f} V, {battery['percent']:.0f} %")
    if motors := health.get("motors"):
        echo(f"motors   {motors['max_c']:.0f} C at most ({motors['hottest']})")
    if (cpu_c := health.get("cpu_temp_c")) is not None:
        throttled = (health.get("cpu_throttle") or {}).get("level")
        echo(f"cpu      {cpu_c:.0f} C{', throttled' if throttled else ''}")
    notes = [f"{policies.get('mode')} mode"]
    notes += ["policy.enabled is false"] * (not policies.get("enabled", True))
    notes += ["a change is under way"] * bool(policies.get("pending"))
    echo(f"slots    {', '.join(notes)}")
    slots = policies.get("slots", [])
    echo_slots(slots)
    echo(f"skills   {', '.join(policies.get('skills') or ['none'])}")
    if policies.get("change_error"):
        echo(f"error: {policies['change_error']}")
    if agent and agent["step_error"]:
        echo(f"warning: {agent['step_failures']} failed steps; the last: {agent['step_error']}")
    for warning in agent["warnings"] if agent else ():
        echo(f"warning: {warning}")
    for slot in slots:
        for warning in slot.get("warnings", ()):
            echo(f"warning: {slot['slot']}: {warning}")

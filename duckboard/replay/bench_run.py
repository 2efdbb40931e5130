"""One run of `bench`: which policies to time, and the document that it gives."""

import os
import platform
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from duckboard import thermal
from duckboard.client.motion import require_still
from duckboard.client.robot import Robot
from duckboard.client.watch import sample_states
from duckboard.config.layers import read_config
from duckboard.errors import ConfigFault
from duckboard.model.errors import PolicyFault
from duckboard.policy.gate import Gate, Verdict
from duckboard.protocol.jsonrpc import Json
from duckboard.robot import CONTROL_HZ
from duckboard.slots.plan import plan_slots
from duckboard.slots.validation import validate_slots

_FRAMES_TIMEOUT_S = 2


class BenchOptions(Struct, frozen=True):
    socket_path: Path
    config_file: Path | None
    policy_dir: Path | None
    slot: str | None
    steps: int
    compare: bool


def run_bench(request: BenchOptions, gate: Gate, progress: Callable[[str], None]) -> Json:
    daemon_runs = require_still(request.socket_path)
    runtime = gate.runtime()
    # Only now is it known that numpy and onnxruntime import.
    from duckboard.replay.bench import RIVALS, Bench, budget, judge_tunings, loop_jitter_ms
    from duckboard.replay.rehearsal import percentiles

    asks_daemon = daemon_runs and not (request.config_file or request.policy_dir)
    paths, hz = _running(request.socket_path) if asks_daemon else _configured(request, gate)
    verdicts, errors = _through_the_gate(paths, request.slot, gate)
    bench = Bench(hz, request.steps, lambda: require_still(request.socket_path))
    timings = {}
    for slot, verdict in verdicts.items():
        if verdict.digest not in timings:
            progress(f"timing {slot}")
            timings[verdict.digest] = bench.time(verdict)
    slots = [
        {
            "slot": slot,
            "path": str(verdict.path),
            "digest": verdict.digest,
            "latency_ms": timings[verdict.digest].latency_ms,
        }
        for slot, verdict in verdicts.items()
    ]
    comparison = None
    if request.compare:
        slot, verdict = next(iter(verdicts.items()))
        progress(f"timing {slot} with {len(RIVALS)} other settings")
        rivals = [bench.time(verdict, tuning) for tuning in RIVALS]
        # The pinned settings again, since the board warms up meanwhile.
        runs = [timings[verdict.digest], *rivals, bench.time(verdict)]
        comparison = {"slot": slot, **judge_tunings(runs)}
    wake_up = percentiles([late for timing in timings.values() for late in timing.late_ms])
    loop = None
    if daemon_runs:
        progress("watching the daemon's loop")
        limit_s = request.steps / hz + _FRAMES_TIMEOUT_S
        loop = loop_jitter_ms(sample_states(request.socket_path, request.steps + 1, limit_s), hz)
    slowest_ms = max(timing.latency_ms["p99"] for timing in timings.values())
    left = budget(hz, slowest_ms, (loop or wake_up)["p99"])
    return {
        "ok": left["left_ms"] >= 0 and not errors,
        "verdict": left.pop("verdict"),
        "machine": platform.machine(),
        "cores": os.cpu_count(),
        "runtime": runtime,
        "cpu_temp_c": thermal.cpu_temp_c(),
        "cpu_throttle": thermal.cpu_throttle(),
        "hz": hz,
        "steps": request.steps,
        "slots": slots,
        "errors": {slot: fault.to_json() for slot, fault in errors.items()},
        "jitter_ms": {"daemon": loop, "bench": wake_up},
        "budget": left,
        "compare": comparison,
    }


def _running(socket_path: Path) -> tuple[dict[str, Path], float]:
    with Robot(socket_path) as robot:
        now = robot.snapshot()
    paths = {r.removeprefix("skill "): Path(s.path) for r, s in now.slots.items() if s.path}
    return paths, loop.target_hz if (loop := now.health.control_loop) else CONTROL_HZ


def _configured(request: BenchOptions, gate: Gate) -> tuple[dict[str, Path], float]:
    """What an agent would run, were it started now."""
    settings = read_config(request.config_file).settings
    outcomes = validate_slots(
        plan_slots(settings.policy, request.policy_dir), gate.validate
    ).outcomes
    chosen = {role.removeprefix("skill "): each.choice.path for role, each in outcomes.items()}
    return {name: path for name, path in chosen.items() if path}, settings.control.hz


def _through_the_gate(
    paths: dict[str, Path], only: str | None, gate: Gate
) -> tuple[dict[str, Verdict], dict[str, PolicyFault]]:
    wanted = {slot: path for slot, path in paths.items() if (only or slot).lower() == slot.lower()}
    if not wanted:
        raise ConfigFault(
            f"no policy is in the slot {only}" if only else "no slot has a policy",
            expected=f"one of: {', '.join(paths)}" if paths else "a policy to time",
            found="none",
            fix="see the slots with `duckboard check`",
        )
    verdicts, errors = {}, {}
    for slot, path in wanted.items():
        try:
            verdicts[slot] = gate.validate(path, run=True)
        except PolicyFault as fault:
            errors[slot] = fault
    if not verdicts:
        raise next(iter(errors.values()))
    return verdicts, errors

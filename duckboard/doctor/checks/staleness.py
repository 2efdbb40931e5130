"""Files that changed on disk since the daemon loaded them."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from duckboard.config.layers import Config
from duckboard.config.settings import SLOTS
from duckboard.doctor.catalog import NOTE
from duckboard.doctor.checks.installation import installed_version
from duckboard.doctor.checks.policies import Slots, load_again
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, finding

_WRITTEN_BY_DAEMONS = {f"policy.{key}" for key in (*SLOTS, "skill")}


def stale_files(evidence: Evidence) -> Iterator[Finding]:
    daemon, config, slots = evidence.daemon, evidence.config.result(), evidence.slots_if_any
    if slots and isinstance(config, Config):
        yield from _config(evidence, config)
        enabled = slots.plan.policy.enabled and daemon.policies.enabled
        if enabled and not daemon.health.unhealthy and not daemon.policies.pending:
            yield from _policies(evidence, slots)
    running, installed = daemon.hello.daemon_version, installed_version(evidence)
    if daemon.name == "duckboard" and installed and running != installed:
        yield finding(
            "daemon.stale_release",
            f"the agent is still release {running}, though {installed} is installed",
            expected=installed,
            found=str(running),
            fix="restart the agent",
            command=evidence.restart_command,
        )


def _policies(evidence: Evidence, slots: Slots) -> Iterator[Finding]:
    newer = []
    for role, running in evidence.daemon.slots.items():
        outcome = slots.outcomes.get(role)
        if not outcome or outcome.error or running.error:
            continue
        path, digest = outcome.choice.path, outcome.opened.digest if outcome.opened else None
        running_path = evidence.robots_path(running.path) if running.path else None
        fields = {"fix": "load it again", "command": load_again(evidence, role, outcome)}
        if evidence.daemon.name == "duckboard":
            if running.digest != digest:
                yield finding(
                    "daemon.stale_policy",
                    f"{role} runs another policy than the config and the disk now give",
                    expected=_describe(path, digest),
                    found=_describe(running_path, running.digest),
                    subject=path and str(path),
                    **fields,
                )
        elif running_path != path:
            yield finding(
                "daemon.stale_policy",
                f"{role} runs another file than the config now names",
                expected=_describe(path),
                found=_describe(running_path),
                **fields,
            )
        elif path and _changed_since_start(evidence, path):
            newer.append(role)
    if newer:
        # robotd gives no digest, and does not say when it last reloaded.
        yield finding(
            "daemon.stale_policy",
            f"robotd may run old policies: {', '.join(newer)} changed after it started",
            expected="files older than the daemon",
            found="newer ones",
            severity=NOTE,
            fix="unless it has reloaded them since, restart it",
            command=evidence.restart_command,
        )


def _config(evidence: Evidence, config: Config) -> Iterator[Finding]:
    daemon, settings = evidence.daemon, config.settings
    fields = {"fix": "restart the daemon", "command": evidence.restart_command}
    target_hz = loop.target_hz if (loop := daemon.health.control_loop) else None
    shown = {
        "policy.enabled": (settings.policy.enabled, daemon.policies.enabled),
        "control.hz": (settings.control.hz, target_hz),
    }
    for key, (wanted, running) in shown.items():
        if running is not None and running != wanted and not config.upper_fault:
            yield finding(
                "daemon.stale_config",
                f"{key} has changed since the daemon read it",
                expected=f"{key} = {wanted}".lower(),
                found=f"the daemon has {running}".lower(),
                **fields,
            )
            return
    by_hand = {file for key, file in config.sources.items() if key not in _WRITTEN_BY_DAEMONS}
    for file in sorted(by_hand):
        if _changed_since_start(evidence, file):
            # Each `load` writes this file too, and that needs no restart.
            doubt = {"severity": NOTE, "fix": "if it was edited by hand, restart the daemon"}
            yield finding(
                "daemon.stale_config",
                f"{file} has changed since the daemon started",
                expected="a config older than the daemon",
                found="a newer one",
                **(fields | (doubt if file == config.write_path else {})),
            )


def _changed_since_start(evidence: Evidence, path: Path) -> bool:
    started_at = evidence.daemon.started_at
    with contextlib.suppress(OSError):
        # A time in the future is from a boot on which the clock was set.
        changed_at = os.stat(evidence.root.locate(path)).st_ctime
        return started_at is not None and started_at < changed_at <= time.time()
    return False


def _describe(path: Path | None, digest: str | None = None) -> str:
    return f"{path} ({digest[:12]})" if path and digest else str(path or "nothing")

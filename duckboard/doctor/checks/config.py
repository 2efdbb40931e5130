"""Both layers of robotd.toml, and where each value came from."""

import os
from collections import Counter
from collections.abc import Iterator

from duckboard.config.keys import NOT_ACTED_ON
from duckboard.config.layers import Config
from duckboard.doctor.catalog import NONE, NOTE
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import (
    Finding,
    Result,
    finding,
    from_fault,
    no_permission,
)
from duckboard.doctor.own_values import CONFIG_KEYS, own_values
from duckboard.errors import ConfigFault
from duckboard.protocol.jsonrpc import Json

_WARNINGS = {
    "config.unknown_key": (
        ("config.unknown_key", "config.retired_key"),
        "only keys that robotd or duckboard reads",
        "correct the spelling, or remove the key",
    ),
    "config.doubtful_value": (
        ("config.doubtful_value", "config.bad_value"),
        "a value that the robot can walk with",
        "correct the value, or remove the key to get its default",
    ),
}


def check(evidence: Evidence) -> Result:
    config = evidence.config.result()
    facts: Json = {"paths": _paths(evidence)}
    if isinstance(config, ConfigFault):
        unread = _unread("config.invalid", config, f"{config.path} {config.message}")
        return Result(f"{config.path} cannot be used", [unread], facts=facts)
    facts["config"] = [
        {
            "key": key,
            "value": _value(config, key),
            "source": str(source),
            **({"not_acted_on": NOT_ACTED_ON[key]} if key in NOT_ACTED_ON else {}),
        }
        for key, source in config.sources.items()
    ]
    counts = [f"{count} from {file}" for file, count in Counter(config.sources.values()).items()]
    summary = f"keys: {', '.join(counts)}" if counts else "every key has its default"
    return Result(summary, list(_findings(evidence, config)), facts=facts)


def _findings(evidence: Evidence, config: Config) -> Iterator[Finding]:
    if fault := config.upper_fault:
        yield _unread("config.upper_ignored", fault, f"{fault.path} is ignored: {fault.message}")
    file = evidence.config_file
    if file and not os.path.exists(evidence.root.locate(file)):
        yield finding(
            "config.missing",
            f"{file} does not exist, so every key has its default",
            expected="the file that --config names",
            found="nothing at this path",
            fix="correct the path, or create the file",
        )
        return
    if fault := config.bus_fault:
        # A fork of robotd may well know these servos.
        forked: Json = {"severity": NOTE, "effect": NONE, "explains": ()}
        no_harm = evidence.driver == "robotd" or not evidence.daemon.has_real_body
        yield from_fault("config.other_servos", fault, **(forked if no_harm else {}))
    for id, (codes, expected, fix) in _WARNINGS.items():
        if warnings := [each.text for each in config.warnings if each.code in codes]:
            more = f" (and {len(warnings) - 1} more)" if warnings[1:] else ""
            yield finding(
                id,
                f"{warnings[0]}{more}",
                expected=expected,
                found="; ".join(warnings),
                fix=f"{fix}; then restart the daemon",
            )


def _unread(id: str, fault: ConfigFault, message: str) -> Finding:
    if fault.denied:
        return no_permission(fault.path)
    return from_fault(id, fault, message)


def _value(config: Config, key: str) -> object:
    section, _, name = key.partition(".")
    # A key that we do not know may hold anything, a password too.
    if key in config.unknown_keys:
        return None
    return own_values(config.table[section][name], CONFIG_KEYS[section].get(name), [])


def _paths(evidence: Evidence) -> Json:
    return {
        "root": evidence.root.folder and str(evidence.root.folder),
        "socket": evidence.socket and str(evidence.socket),
        "config_files": [str(file) for file in evidence.config_files],
        "policy_dir": str(evidence.policy_dir),
        "state_dir": str(evidence.state_dir),
    }

"""Our onnxruntime, and the system's, which robotd loads. The system's is read, never loaded."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from duckboard.doctor.catalog import NONE, WARNING
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, Result, finding, from_fault
from duckboard.policy.versions import FLOOR, STOCK, RuntimeFault, parse_release, spell

_VERSION_FILE = Path("/usr/lib/libonnxruntime.version")
_FOLDERS = ("/usr/local/lib", "/usr/lib", "/usr/lib/aarch64-linux-gnu")
_UNIT_FOLDERS = ("/etc/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system")
_UNKNOWN = "of an unknown version"


def check(evidence: Evidence) -> Result:
    ours = evidence.runtime.result()
    if (slots := evidence.slots_if_any) and slots.runtime_fault:
        ours = slots.runtime_fault
    library, system = _system_runtime(evidence)
    findings = list(_system_findings(evidence, library, system))
    if isinstance(ours, RuntimeFault):
        # Neither robotd nor a card's own bundle uses the onnxruntime that doctor runs on.
        apart = evidence.driver == "robotd" or not (evidence.live or evidence.daemon.name)
        harmless = {"effect": NONE, "explains": ()} if apart else {}
        findings.append(from_fault(ours.code, ours, f"duckboard's {ours.message}", **harmless))
    version = ours if isinstance(ours, str) else None
    theirs = system or (_UNKNOWN if library else "absent")
    summary = f"onnxruntime {version or 'unusable'}; robotd's is {theirs}"
    return Result(summary, findings, facts={"runtime": {"ours": version, "system": system}})


def _system_findings(
    evidence: Evidence, library: Path | None, version: str | None
) -> Iterator[Finding]:
    used = evidence.driver == "robotd" or (library and not evidence.driver)
    mend = {
        "fix": f"install onnxruntime {spell(STOCK)} for robotd (its updater does), or let "
        "duckboard's agent, which brings its own, run the robot",
        "command": evidence.root_command("service", "take-over"),
    }
    unused = {
        "severity": WARNING,
        "effect": NONE,
        "explains": (),
        "fix": f"install onnxruntime {spell(STOCK)} before you hand the robot back to robotd",
    }
    fields = mend if used else unused
    release = parse_release(version or "")
    if not library and used and evidence.daemon.health.unhealthy:
        yield finding(
            "runtime.system_missing",
            "robotd has no onnxruntime to load",
            expected=f"libonnxruntime.so in {' or '.join(_FOLDERS[:2])}",
            found="none",
            **mend,
        )
    elif release and release < FLOOR:
        yield finding(
            "runtime.system_too_old",
            f"robotd's onnxruntime {version} is too old",
            expected=f"onnxruntime {spell(FLOOR)} or newer",
            found=f"{version} in {library}",
            **fields,
        )
    elif release and (slots := evidence.slots_if_any):
        for role, outcome in slots.outcomes.items():
            needed = outcome.opened.needs_runtime if outcome.opened else ""
            if (parse_release(needed) or FLOOR) > release:
                fix = f"export the policy for onnxruntime {version}, or give robotd {needed}"
                yield finding(
                    "runtime.system_lacks_model",
                    f"{role} needs onnxruntime {needed}, and robotd has {version}",
                    expected=f"onnxruntime {needed} or newer, for {outcome.choice.path}",
                    found=f"{version} in {library}",
                    **(
                        fields
                        | {"fix": fix}
                        | ({"effect": NONE} if outcome.choice.overridden else {})
                    ),
                )


def _system_runtime(evidence: Evidence) -> tuple[Path | None, str | None]:
    """Where it is and its version, which is in the library's name or in a file beside it."""
    for path in _candidates(evidence):
        file = evidence.root.locate(path)
        if os.path.isfile(file):
            named = re.search(r"\.so\.(\d+\.\d+\S*)$", os.path.realpath(file))
            stated = evidence.text(path.with_name(_VERSION_FILE.name))
            return path, named[1] if named else stated if parse_release(stated) else None
    return None, None


def _candidates(evidence: Evidence) -> Iterator[Path]:
    daemon = evidence.daemon
    if evidence.live and daemon.name == "robotd":
        maps = evidence.text(f"/proc/{daemon.pid}/maps")
        yield from map(Path, re.findall(r" (/\S*/libonnxruntime\.so\S*)$", maps, re.M)[:1])
    for folder in _UNIT_FOLDERS:
        unit = evidence.text(f"{folder}/robotd.service")
        yield from map(Path, re.findall(r"^Environment=.*ORT_DYLIB_PATH=(/[^\s\"']+)", unit, re.M))
    yield _VERSION_FILE
    for folder in _FOLDERS:
        yield from (Path(folder, f"libonnxruntime.so{suffix}") for suffix in ("", ".1"))

"""What the robot's last fit found, until it is repaired. A worn robot still walks."""

from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Result, finding, from_fault, no_permission
from duckboard.errors import Fault
from duckboard.fit.store import standing_fit
from duckboard.recording.origin import REAL_BODY


def check(evidence: Evidence) -> Result:
    again = evidence.client_command("fit")
    try:
        stored = standing_fit(
            evidence.state_dir.absolute(), evidence.daemon.agent.body, evidence.root
        )
    except Fault as fault:
        if fault.denied:
            return Result("cannot be read", [no_permission(fault.path)])
        return Result("cannot be read", [from_fault("fit.unreadable", fault, command=again)])
    if not stored:
        return Result("none yet", quiet=True)
    findings = [
        finding(
            "fit.finding",
            each.message,
            expected="a robot that moves as a sound one does",
            found=f"{each.evidence} (fit of {(each.found_at or stored.fitted_at)[:10]})",
            fix=f"{evidence.places.complete(each.repair)}; then walk it, and fit again",
            command=again,
        )
        for each in stored.findings
    ]
    told = [stored.fitted_at[:10]]
    if stored.origin.body != REAL_BODY:
        told.append("of a simulated body")
    told.append(
        "new policies are tried on its twin" if stored.good else "too poor to try policies on"
    )
    return Result(", ".join(told), findings)

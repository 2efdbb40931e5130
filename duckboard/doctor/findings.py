"""What a check returns, and how a consequence comes to stand under its cause."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct, field, structs
from msgspec.structs import replace

from duckboard.doctor.catalog import CATALOG, FAILED, WARNING, Effect, Severity
from duckboard.errors import Fault
from duckboard.protocol.jsonrpc import Json


class Finding(Struct, frozen=True, eq=False):
    id: str
    severity: Severity
    effect: Effect
    explains: tuple[str, ...]
    """The ids, or the subjects, of the findings that follow from this one."""
    message: str
    expected: str
    found: str
    fix: str
    command: str | None = None
    subject: str | None = None
    """The file, or the error of a servo, that this is about."""
    check: str = ""
    consequences: tuple["Finding", ...] = ()

    def to_json(self) -> Json:
        keys = ("id", "severity", "check", "message", "expected", "found", "fix", "command")
        consequences = [{"id": each.id, "message": each.message} for each in self.consequences]
        return {**{key: getattr(self, key) for key in keys}, "consequences": consequences}


def finding(id: str, message: str, **fields: Any) -> Finding:
    """The catalog gives the severity, the effect and what it explains, unless `fields` does."""
    return Finding(id=id, message=message, **(structs.asdict(CATALOG[id]) | fields))


def from_fault(id: str, fault: Fault, message: str | None = None, **fields: Any) -> Finding:
    told = {"expected": fault.expected, "found": fault.found, "fix": fault.fix}
    return finding(id, message or str(fault), **(told | fields))


def no_permission(what: object) -> Finding:
    return finding(
        "check.no_permission",
        f"this user may not read {what}, so it was not checked",
        expected="permission to read it",
        found="permission denied",
        fix="run doctor again with sudo",
    )


class Result(Struct, frozen=True):
    summary: str
    findings: Sequence[Finding] = ()
    skipped: bool = False
    facts: Json = field(default_factory=dict)
    """Top-level members of the JSON document."""
    quiet: bool = False
    """It has nothing to say, so only `-v` spends a line of the screen on it."""

    @property
    def status(self) -> str:
        severities = {each.severity for each in self.findings}
        worst = next((each for each in (FAILED, WARNING) if each in severities), None)
        return worst or ("skipped" if self.skipped else "ok")


def skipped(why: str) -> Result:
    return Result(why, skipped=True)


def by_cause(findings: Sequence[Finding]) -> list[Finding]:
    """The first causes, worst first. Each is as bad as the worst thing that follows from it."""

    def cause_of(effect: Finding) -> Finding | None:
        names = {effect.id, effect.subject}
        return next((f for f in ranked if f is not effect and names & set(f.explains)), None)

    ranked = sorted(findings, key=_rank)
    followers: dict[Finding, list[Finding]] = {}
    for each in ranked:
        chain = [each]
        while (cause := cause_of(chain[-1])) and cause not in chain:
            chain.append(cause)
        followers.setdefault(chain[-1], []).extend(chain[:-1][:1])
    return sorted((_with(cause, effects) for cause, effects in followers.items()), key=_rank)


def _with(cause: Finding, effects: Iterable[Finding]) -> Finding:
    effects = tuple(effects)
    faults = [cause, *(each for each in effects if each.severity is not Severity.NOTE)]
    return replace(
        cause,
        severity=min(faults, key=_rank).severity,
        effect=min((each.effect for each in (cause, *effects)), key=list(Effect).index),
        consequences=effects,
    )


def _rank(each: Finding) -> tuple[int, int]:
    return list(Severity).index(each.severity), list(Effect).index(each.effect)

"""From the checks' results to one answer: will it walk?"""

from duckboard import __version__
from duckboard.doctor.catalog import (
    DOUBT,
    FAILED,
    NOTE,
    PAUSES,
    STOPS,
    STOPS_A_START,
    WARNING,
    Effect,
)
from duckboard.doctor.evidence import DoctorOptions
from duckboard.doctor.findings import Finding, Result, by_cause
from duckboard.protocol.health import Health
from duckboard.protocol.jsonrpc import Json

_BLAME_THE_INSTALLATION = ("runtime.", "installation.damaged")
_UNKNOWN: Json = {
    "release": None,
    "policy_set": None,
    "serial": None,
    "daemon": None,
    "runtime": {"ours": None, "system": None},
    "paths": dict.fromkeys(("root", "socket", "policy_dir", "state_dir")) | {"config_files": []},
    "config": [],
    "slots": [],
    "servos": [],
    "health": None,
    "agent": None,
    "vetbook": None,
}


class Diagnosis:
    def __init__(self, request: DoctorOptions, results: dict[str, Result]) -> None:
        self.strict, self.results = request.strict, results
        self.findings = by_cause([each for one in results.values() for each in one.findings])
        self.facts = dict(_UNKNOWN)
        for result in results.values():
            self.facts |= result.facts
        self.will_walk, answer = self._answer()
        self.verdict = f"Will it walk? {answer}."

    @property
    def failures(self) -> list[Finding]:
        failing = (FAILED, WARNING) if self.strict else (FAILED,)
        return [each for each in self.findings if each.severity in failing]

    @property
    def ok(self) -> bool:
        return not self.failures

    @property
    def exit_code(self) -> int:
        failed = (each.id for each in self.failures if each.severity is FAILED)
        if any(name.startswith(_BLAME_THE_INSTALLATION) for name in failed):
            return 3
        return 0 if self.ok else 1

    def to_json(self) -> Json:
        return {
            "ok": self.ok,
            "strict": self.strict,
            "will_walk": self.will_walk,
            "verdict": self.verdict,
            "checks": [
                {"name": name, "status": result.status, "summary": result.summary}
                for name, result in self.results.items()
            ],
            "findings": [each.to_json() for each in self.findings],
            "version": __version__,
            **self.facts,
        }

    def _answer(self) -> tuple[bool | None, str]:
        def having(effect: Effect) -> list[str]:
            return [each.message for each in self.findings if each.effect is effect]

        health = Health.read(self.facts["health"])
        loaded = not health.unhealthy
        if stops := having(STOPS) + ([] if loaded else having(STOPS_A_START)):
            return False, f"No: {stops[0]}"
        if pauses := having(PAUSES):
            failed = [each.message for each in self.findings if each.severity is FAILED]
            return False, f"Not now: {'; '.join(pauses + [f'also, {one}' for one in failed[:1]])}"
        if doubts := having(DOUBT):
            return None, f"Cannot tell: {doubts[0]}"
        faults = [each.message for each in self.findings if each.severity is not NOTE]
        if not health:
            if self.facts["daemon"]:
                return None, "Cannot tell: the daemon does not report its health"
            return None, f"Probably, but {faults[0]}" if faults else "Probably: its files are sound"
        if later := having(STOPS_A_START):
            return True, f"Yes, but not after a restart: {later[0]}"
        idle = [each.message for each in self.findings if each.id == "robot.no_commands"]
        return True, f"Yes, but {'; '.join(buts)}" if (buts := idle + faults[:1]) else "Yes"

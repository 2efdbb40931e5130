"""Startup validation: one bad override costs its slot alone, and only in memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from duckboard.config.settings import SLOTS
from duckboard.config.slots import Choice, Plan
from duckboard.errors import Fault
from duckboard.model.errors import PolicyFault
from duckboard.policy.errors import RuntimeFault


class Opened(Protocol):
    @property
    def digest(self) -> str: ...

    @property
    def warnings(self) -> tuple[str, ...]: ...


T = TypeVar("T", bound=Opened, covariant=True)


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """What a role ends up with. `error` says why that is not what was asked for."""

    choice: Choice
    opened: T | None = None
    error: Fault | None = None
    default_fault: Fault | None = None

    @property
    def error_text(self) -> str | None:
        if self.default_fault and self.error is not self.default_fault:
            return f"{self.error}; and the default fails too: {self.default_fault}"
        return str(self.error) if self.error else None


@dataclass(frozen=True)
class Validation(Generic[T]):
    plan: Plan
    outcomes: Mapping[str, Outcome[T]]
    runtime_fault: RuntimeFault | None = None

    @property
    def broken(self) -> str | None:
        """Why no policy may run: the runtime is at fault, or the set's own files are."""
        if self.runtime_fault:
            return f"{self.runtime_fault}; {self.runtime_fault.fix}"
        failed = [f"{r}: {o.error_text}" for r, o in self.outcomes.items() if o.default_fault]
        more = f" (and {len(failed) - 1} more)" if len(failed) > 1 else ""
        return f"the policy set is broken: {failed[0]}{more}" if failed else None

    @property
    def errors(self) -> list[str]:
        return [f"{role}: {each.error_text}" for role, each in self.outcomes.items() if each.error]

    def slots_json(self) -> list[dict[str, object]]:
        return [{"slot": slot, **self._describe(self.outcomes[slot])} for slot in SLOTS]

    def skills_json(self) -> list[dict[str, object]]:
        """The skills that are on, and those that an error turned off."""
        outcomes = ((role, self.outcomes[role]) for role in self.plan.skill_roles)
        return [
            {
                "name": role.removeprefix("skill "),
                **self._describe(outcome),
                "duration": outcome.choice.skill.duration if outcome.choice.skill else None,
            }
            for role, outcome in outcomes
            if outcome.choice.path or outcome.error
        ]

    def _describe(self, outcome: Outcome[T]) -> dict[str, object]:
        path, opened = outcome.choice.path, outcome.opened
        return {
            "path": str(path) if path else None,
            "origin": self.plan.origin(path) if path else None,
            "overridden": outcome.choice.overridden,
            "error": outcome.error_text,
            "digest": opened.digest if opened else None,
            "warnings": list(opened.warnings) if opened else [],
        }


def validate_slots(
    plan: Plan, open_file: Callable[[Path], T], keep: Mapping[str, Outcome[T]] | None = None
) -> Validation[T]:
    """Try each role's choices with `open_file`, but for the roles in `keep`."""
    untried: dict[str, Outcome[T]] = {role: Outcome(c[0]) for role, c in plan.choices.items()}
    if not plan.policy.enabled:
        return Validation(plan, untried)
    tried: dict[Path, T | PolicyFault] = {}

    def attempt(path: Path) -> T | PolicyFault:
        if path not in tried:
            try:
                tried[path] = open_file(path)
            except PolicyFault as fault:
                # A traceback would keep the model's bytes alive for as long as the error shows.
                fault.__context__ = fault.__cause__ = None
                tried[path] = fault.with_traceback(None)
        return tried[path]

    def settle(choices: tuple[Choice, ...]) -> Outcome[T]:
        faults: list[Fault] = []
        for choice in choices:
            result = choice.fault or (attempt(choice.path) if choice.path else None)
            if not isinstance(result, Fault):
                return Outcome(choice, result, faults[0] if faults else None)
            faults.append(result)
        return Outcome(choices[-1], None, faults[0], faults[-1])

    try:
        kept = keep or {}
        outcomes = {role: kept.get(role) or settle(c) for role, c in plan.choices.items()}
    except RuntimeFault as fault:
        return Validation(plan, untried, fault)
    return Validation(plan, outcomes)

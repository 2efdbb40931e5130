"""Startup validation: one bad override costs its slot alone, and only in memory."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Generic, Protocol, Self, TypeVar

from msgspec import Struct, structs
from msgspec.structs import replace

from duckboard.config.settings import SLOTS
from duckboard.errors import Fault, Notice
from duckboard.model.declarations import (
    DEFAULT_USE,
    NOTHING_DECLARED,
    Declared,
    Use,
    entry_in_use,
    rejudged,
)
from duckboard.model.errors import MissingPolicy, PolicyFault
from duckboard.model.folders import models_in
from duckboard.model.manifest import ManifestFault, read_manifest
from duckboard.paths import LIVE, Root
from duckboard.policy.versions import RuntimeFault
from duckboard.protocol.policies import SkillSlot, Slot
from duckboard.slots.plan import Choice, Plan
from duckboard.slots.tuning import SlotTuning


class Opened(Protocol):
    @property
    def digest(self) -> str: ...

    @property
    def warnings(self) -> tuple[Notice, ...]: ...

    @property
    def declared(self) -> Declared: ...


T = TypeVar("T", bound=Opened, covariant=True)


class Outcome(Struct, Generic[T], frozen=True):
    """What a role ends up with. `error` says why that is not what was asked for."""

    choice: Choice
    opened: T | None = None
    error: Fault | None = None
    default_fault: Fault | None = None
    warnings: tuple[Notice, ...] = ()
    """Those of the opened file, in this role."""
    declared: Declared = NOTHING_DECLARED
    use: Use = DEFAULT_USE

    def tuned(self, tuning: SlotTuning) -> Self:
        """A slot's own scale wins over the config's, so a declared one is held to that instead."""
        if tuning.action_scale is None:
            return self
        use = replace(self.use, action_scale=tuning.action_scale)
        return replace(self, use=use, warnings=rejudged(self.warnings, self.declared, use))

    @property
    def error_text(self) -> str | None:
        if self.default_fault and self.error is not self.default_fault:
            return f"{self.error}; and the default fails too: {self.default_fault}"
        return str(self.error) if self.error else None


class Validation(Struct, Generic[T], frozen=True):
    plan: Plan
    outcomes: Mapping[str, Outcome[T]]
    runtime_fault: RuntimeFault | None = None
    advice: str | None = None
    """How to run a folder that holds a walking policy, and not a whole set."""

    @property
    def broken(self) -> str | None:
        """Why no policy may run: the runtime is at fault, or the set's own files are."""
        if self.runtime_fault:
            return f"{self.runtime_fault}; {self.runtime_fault.fix}"
        failed = [f"{r}: {o.error_text}" for r, o in self.outcomes.items() if o.default_fault]
        more = f" (and {len(failed) - 1} more)" if len(failed) > 1 else ""
        advice = f"; {self.advice}" if self.advice else ""
        return f"the policy set is broken: {failed[0]}{more}{advice}" if failed else None

    @property
    def errors(self) -> list[str]:
        return [f"{role}: {each.error_text}" for role, each in self.outcomes.items() if each.error]

    def slot_rows(self) -> list[Slot]:
        return [self.row(slot) for slot in SLOTS]

    def skill_rows(self, row_of: Callable[[str], Slot] | None = None) -> list[SkillSlot]:
        """The skills that are on, and those that an error turned off."""
        rows = []
        for slot in self.plan.skill_roles:
            row, skill = (
                structs.asdict((row_of or self.row)(slot)),
                self.outcomes[slot].choice.skill,
            )
            if row["path"] or row["error"]:
                name, duration = row.pop("slot"), skill.duration if skill else None
                rows.append(SkillSlot(**row, name=name, duration=duration))
        return rows

    def rows(self) -> dict[str, Slot]:
        """The seven slots, and then the other skills that are on or have an error."""
        rows = {slot: self.row(slot) for slot in (*SLOTS, *self.plan.skill_roles)}
        return {slot: row for slot, row in rows.items() if slot in SLOTS or row.path or row.error}

    def row(self, slot: str) -> Slot:
        outcome = self.outcomes[slot]
        path, opened = outcome.choice.path, outcome.opened
        return Slot(
            slot=slot.removeprefix("skill "),
            path=str(path) if path else None,
            origin=self.plan.origin(path) if path else None,
            overridden=outcome.choice.overridden,
            error=outcome.error_text,
            error_code=outcome.error.code if outcome.error else None,
            digest=opened.digest if opened else None,
            warnings=[each.text for each in outcome.warnings],
            warning_codes=[each.code for each in outcome.warnings],
        )


def validate_slots(
    plan: Plan,
    open_file: Callable[[Path], T],
    keep: Mapping[str, Outcome[T]] | None = None,
    root: Root = LIVE,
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
                tried[path] = fault.without_traceback()
        return tried[path]

    def settle(role: str, choices: tuple[Choice, ...]) -> Outcome[T]:
        faults: list[Fault] = []
        for choice in choices:
            result = choice.fault or (attempt(choice.path) if choice.path else None)
            if not isinstance(result, Fault):
                return outcome_of(plan, role, choice, result, faults[0] if faults else None, root)
            faults.append(result)
        return Outcome(choices[-1], None, faults[0], faults[-1])

    try:
        kept = keep or {}
        outcomes = {role: kept.get(role) or settle(role, c) for role, c in plan.choices.items()}
    except RuntimeFault as fault:
        return Validation(plan, untried, fault)
    missing = {
        r: o.default_fault
        for r, o in outcomes.items()
        if isinstance(o.default_fault, MissingPolicy)
    }
    advice = _how_to_only_walk(plan, list(missing), root)
    for absent in missing.values():
        absent.fix = advice or absent.fix
    return Validation(plan, outcomes, advice=advice)


def outcome_of(
    plan: Plan, role: str, choice: Choice, opened: T | None, error: Fault | None, root: Root = LIVE
) -> Outcome[T]:
    if not opened:
        return Outcome(choice, None, error)
    declared, use = _declared_at(choice.path, opened.declared, root), plan.use(role, choice)
    warnings, entry = list(opened.warnings), entry_in_use(declared.entries, use)
    if entry and entry.kind == "episodic" and role in ("walk", "stand"):
        text = (
            f"its manifest calls it episodic, but {role} needs a perpetual policy: "
            "add it with `duckboard skill add` instead"
        )
        warnings.append(Notice("policy.episodic", text))
    return Outcome(choice, opened, error, None, rejudged(warnings, declared, use), declared, use)


def _declared_at(path: Path | None, declared: Declared, root: Root) -> Declared:
    """Slots share one network for equal bytes, but each path has its own manifest."""
    if not path:
        return declared
    try:
        manifest = read_manifest(path.parent, root, only=path.name)
    except ManifestFault:
        return declared  # it has changed since the gate read it
    return replace(declared, entries=manifest.entries_for(path.name) if manifest else ())


def _how_to_only_walk(plan: Plan, missing: list[str], root: Root) -> str | None:
    others = [f'{role} = "none"' for role in missing if role in SLOTS and role != "walk"]
    models = models_in(plan.folder, root) if others else []
    if len(models) != 1:
        return None
    walk = [f"walk = {json.dumps(str(models[0]), ensure_ascii=False)}"] if "walk" in missing else []
    keys = ", ".join(walk + others)
    return f"to run only a walking policy, put these under [policy] in the config: {keys}"

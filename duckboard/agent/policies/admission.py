"""Which policy may drive without further proof, and what stands in for one that may not."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from duckboard.agent.policies.opener import SLOW
from duckboard.agent.policies.proposal import ConfigEdit, Proposal, configured_skill
from duckboard.agent.policies.trials import Trials, failed_trial
from duckboard.config.settings import PolicySettings
from duckboard.errors import Fault
from duckboard.model.errors import PolicyFault
from duckboard.model.provenance import Provenance
from duckboard.policy.network import Network
from duckboard.slots.fingerprint import fingerprint
from duckboard.slots.history import History
from duckboard.slots.history_file import SlotRecord
from duckboard.slots.plan import Choice, Plan, plan_slots
from duckboard.slots.store import digests_in_store, find_bytes
from duckboard.slots.tuning import UNTUNED, SlotTuning
from duckboard.slots.validation import Outcome, outcome_of


class AwaitsTrial(PolicyFault):
    code = "policy.awaits_trial"


class TooSlow(PolicyFault):
    code = "policy.too_slow"


class Withdrawn(PolicyFault):
    code = "probation.withdrawn"


class TuningLost(PolicyFault):
    code = "policy.tuning_lost"


class Admission:
    def __init__(
        self, history: History, trials: Trials, state_dir: Path, *, body_has_trials: bool
    ) -> None:
        self._history, self._trials, self._state_dir = history, trials, state_dir
        self._body_has_trials = body_has_trials

    def record(
        self, plan: Plan, slot: str, outcome: Outcome[Network] | None, proposal: Proposal
    ) -> SlotRecord:
        """What the history will say of this file, if it gets to drive."""
        history, choice = self._history, outcome.choice if outcome else Choice(None)
        configured = bool(outcome) and choice == plan.choices[slot][0]
        new = SlotRecord(
            slot,
            "running",
            path=str(choice.path) if choice.path else None,
            digest=outcome.opened.digest if outcome and outcome.opened else None,
            override=getattr(plan.policy, slot, None) if configured else None,
            skill=configured_skill(plan.policy, slot) if choice.overridden else None,
            loaded_at=time.time(),
            provenance=outcome.declared.provenance if outcome else Provenance(),
        )
        running, returning = history.running(slot), proposal.returning
        known = history.of_file(new, default=not choice.overridden)
        tuning = known.tuning if known else UNTUNED
        if returning and returning.slot == slot and returning.same_file(new):
            known, tuning = returning, returning.tuning
        elif slot in proposal.named:
            tuning = proposal.tuning or (tuning if known is running else UNTUNED)
            unchanged = known and known.drives_like(self._stamped(new, plan, choice, tuning))
            known = known if known is running and unchanged else None
        if not known:
            new = self._stamped(new, plan, choice, tuning)
            source = proposal.source if slot in proposal.named else None
            return replace(new, source=source, probation=self._is_newcomer(new, proposal))
        if configured:
            known = replace(known, override=new.override, skill=new.skill)
        if known.state != "running":
            known = replace(known, state="running", note=None)
        known = self._stamped(known, plan, choice, tuning)
        return replace(known, provenance=new.provenance)

    def needs_proof(self, record: SlotRecord, proposal: Proposal) -> bool:
        if not record.digest:
            return False
        if record.slot in proposal.named and not record.is_default:
            # An earlier `--no-trial` must not excuse this load.
            running = self._history.running(record.slot)
            return not (running and running.drives_like(record))
        return not self._history.has_admitted(record)

    def past_failure(self, record: SlotRecord, *, trials_on: bool) -> Fault | None:
        failure = self._history.failure(record)
        if failure and failure.state == "withdrawn":
            return withdrawn(failure)
        if failure and trials_on and self._trials.still_holds(failure.trial):
            return failed_trial(failure)
        return None

    def obstacle(self, record: SlotRecord, network: Network, *, trials_on: bool) -> Fault | None:
        """Why this file may not drive from startup on, with no further proof."""
        history, path = self._history, Path(str(record.path))
        if history.inherits or history.has_admitted(record):
            return None
        if fault := self.past_failure(record, trials_on=trials_on):
            return fault
        if record.is_default and not self._knows_a_default(record):
            # A trial would have nothing to compare it with, so could not refuse it.
            return too_slow(network, path)
        loaded = digests_in_store([path], self._state_dir)
        if loaded and history.was_damaged and not history.of_file(record, default=False):
            return TuningLost(
                "may need a tuning of its own, which was lost with the history",
                expected="its entry in slot-history.json, or in the backup",
                found="none that can be read",
                fix="load it again, with the tuning that it needs",
                path=path,
            )
        if not trials_on:
            return too_slow(network, path)
        return AwaitsTrial(
            "does not drive before its trial on the twin has ended",
            expected="a policy that has had its trial with this tuning",
            found="one that has not",
            fix="wait for the trial; `duckboard status` shows its result",
            path=path,
        )

    def stand_in(
        self,
        plan: Plan,
        failed: SlotRecord,
        fault: Fault,
        open_file: Callable[[Path], Network],
        *,
        trials_on: bool,
    ) -> Outcome[Network]:
        """The default, or else the latest policy that may drive, from its copy in the store."""
        slot = failed.slot
        for choice, file in self._candidates(plan, slot):
            try:
                network = open_file(file) if file else None
            except PolicyFault:
                continue
            outcome = outcome_of(plan, slot, choice, network, fault)
            if not network:
                return outcome
            record = self.record(plan, slot, outcome, Proposal())
            if record.drives_like(failed):
                continue
            if not self.obstacle(record, network, trials_on=trials_on):
                return outcome
        if slot == "walk":
            return Outcome(plan.choices[slot][-1], None, fault, fault)
        return Outcome(Choice(None), None, fault)

    def _candidates(self, plan: Plan, slot: str) -> Iterator[tuple[Choice, Path | None]]:
        """Each choice, with the file that has its bytes."""
        history, default = self._history, plan.choices[slot][-1]
        yield from ((each, each.path) for each in plan.choices[slot][1:] if not each.fault)
        for record in filter(None, (history.running(slot), *history.earlier(slot))):
            if not (record.path and record.digest):
                continue
            path = Path(record.path)
            if not record.is_default:
                edit = ConfigEdit.restoring(record, plan.policy, PolicySettings())
                policy = edit.applied_to(plan.policy, PolicySettings())
                choice = plan_slots(policy, plan.folder).choices.get(slot, [default])[0]
            elif default.path and _same_mode(slot, default.path, path):
                choice = default
            else:
                continue
            if file := find_bytes(path, record.digest, self._state_dir):
                yield replace(choice, path=path), file

    def _knows_a_default(self, record: SlotRecord) -> bool:
        return any(
            each.is_default and _same_mode(each.slot, Path(str(each.path)), Path(str(record.path)))
            for each in self._history.admitted(record)
        )

    def _is_newcomer(self, record: SlotRecord, proposal: Proposal) -> bool:
        """Whether it starts on probation. A robot's first policies, and a mode's, do not."""
        if record.slot in proposal.named and not record.is_default:
            return bool(record.digest)
        history = self._history
        if not (record.digest and history.records) or history.inherits:
            return False
        fills_a_gap = not history.of(record.slot)
        replaces = not record.is_default or self._knows_a_default(record)
        return (fills_a_gap or replaces) and not history.has_admitted(record)

    def _stamped(
        self, record: SlotRecord, plan: Plan, choice: Choice, tuning: SlotTuning
    ) -> SlotRecord:
        """With what it would drive with now. A trial's result holds only while that is the same."""
        if not record.digest:
            return record
        now = fingerprint(plan, record.slot, choice, record.digest, tuning)
        triable = self._body_has_trials and plan.policy.mode == "walk"
        triable |= record.triable and record.fingerprint == now
        new = replace(record, tuning=tuning, fingerprint=now, triable=triable)
        alike = (each for each in reversed(self._history.of(record.slot)) if each.drives_like(new))
        trial = next((each.trial for each in alike if each.trial), None)
        from_before = record in self._history.of(record.slot) and not record.fingerprint
        inherited = self._history.inherits or from_before or record.inherited
        return replace(new, trial=trial, inherited=inherited and not trial)


def _same_mode(slot: str, default: Path, other: Path) -> bool:
    """Of two default files. Only these two slots have another one on rollers."""
    return slot not in ("walk", "ground_pick") or default.name == other.name


def too_slow(network: Network, path: Path) -> Fault | None:
    if not (slow := next((each for each in network.warnings if each.code == SLOW), None)):
        return None
    return TooSlow(
        slow.text,
        expected="a step that fits in one tick",
        found="one that would slow the whole loop, and fell the robot",
        fix="train or distil a smaller network; `duckboard bench` times one",
        path=path,
    )


def withdrawn(record: SlotRecord) -> Fault:
    again = f"`duckboard reset {record.slot}`" if record.is_default else "loading it again"
    return Withdrawn(
        f"was withdrawn: {record.note or 'it failed its probation'}",
        expected="a policy that keeps this robot upright",
        found="one that failed its probation",
        fix=f"replace the file, or roll its set back; {again} gives it another chance",
        path=Path(str(record.path)),
    )

"""The one owner of what the slots run. Every change is a `Proposal` that goes through `apply`.

Its rule: what drives a robot has finished its proofs, with the tuning that it will run with,
unless a person turned the trial off. One thread calls it; others only read.
"""

import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec.structs import replace

from duckboard.agent.policies.admission import Admission, too_slow
from duckboard.agent.policies.opener import Opener, networks_in
from duckboard.agent.policies.probation import Probation
from duckboard.agent.policies.proposal import ConfigEdit, Proposal
from duckboard.agent.policies.queue import Change
from duckboard.agent.policies.trials import Setup, Trials, failed_trial
from duckboard.config.layers import Config
from duckboard.config.settings import SLOTS
from duckboard.control.controller import Controller
from duckboard.control.motions import MotionTable
from duckboard.errors import Fault, Notice
from duckboard.model.declarations import JOINT_ORDER_CODE, refusal
from duckboard.policy.gate import Verdict
from duckboard.policy.network import Network
from duckboard.slots.history import History, Records, with_record, without_old_skills
from duckboard.slots.history_file import SlotRecord
from duckboard.slots.plan import Plan, plan_slots, skill_role
from duckboard.slots.store import keep_copy, merge_old_store
from duckboard.slots.tuning import UNTUNED, config_tuning
from duckboard.slots.validation import Outcome, Validation, outcome_of, validate_slots

log = logging.getLogger(__name__)
Slots = Validation[Network]


class Manager:
    def __init__(
        self,
        controller: Controller,
        opener: Opener,
        body_kind: str,
        config: Config,
        config_file: Path | None,
        policy_dir: Path | None,
        state_dir: Path,
    ) -> None:
        self.controller, self.opener = controller, opener
        self.config, self.config_file, self.state_dir = config, config_file, state_dir
        self._policy_dir, self._hz = policy_dir, config.settings.control.hz
        self.body_has_trials = body_kind in ("bus", "twin")
        merge_old_store(state_dir)
        self.history = history = History(state_dir)
        self.probation = Probation(history, controller, self._hz)
        self._trials = trials = Trials(opener.gate, history, config.settings, state_dir, body_kind)
        self._admission = Admission(
            history, trials, state_dir, body_has_trials=self.body_has_trials
        )
        plan = plan_slots(config.settings.policy, policy_dir)
        self.slots: Slots = Validation(plan, {s: Outcome(c[0]) for s, c in plan.choices.items()})
        """The latest that was offered to the tick; before the first, what is about to load."""
        self.failure: str | None = None
        """Why the last change failed, where no slot can show it."""
        self.withdrawal: Notice | None = None
        """Of a skill, which has no row of its own to say so."""
        self._unsaved, self._unsaved_because = ConfigEdit(), ""

    def apply(self, change: Change, proposal: Proposal) -> None:
        """The steps of every change, in order. One that raises leaves all as it was."""
        plan = self._plan(proposal)
        self._validate(change, proposal, plan)
        slots = self._open(change, proposal, plan)
        setup = self._prove(change, proposal, self._describe(proposal, slots))
        self._save(change, proposal, setup)
        self._offer(change, proposal, setup)

    def _plan(self, proposal: Proposal) -> Plan:
        """Which file each slot would have."""
        base = (proposal.config or self.config).beneath.policy
        policy = proposal.policy or self.slots.plan.policy
        policy = self._unsaved.then(proposal.edit).applied_to(policy, base)
        plan = plan_slots(policy, self._policy_dir if proposal.config else self.slots.plan.folder)
        return replace(plan, hz=self._hz)

    def _validate(self, change: Change, proposal: Proposal, plan: Plan) -> None:
        """Refuse a load at once, for what is known of its file without running it."""
        outcomes = self.slots.outcomes
        loads = [slot for slot in proposal.named if slot in proposal.edit.slots]
        skills = [skill_role(name) for name, table in proposal.edit.skills.items() if table]
        for slot in (*loads, *(each for each in skills if each in proposal.named)):
            choice = plan.choices[slot][0]
            if choice.fault:
                raise choice.fault
            if choice.path:
                others = networks_in({name: o for name, o in outcomes.items() if name != slot})
                verdict = self.opener.require_room(choice.path, networks_in(outcomes), others)
                # A reset is not refused: it is the way back.
                if not proposal.allow_mismatch and (slot in skills or proposal.edit.slots[slot]):
                    self._refuse_contradictions(proposal, plan, slot, verdict)
        change.validated = bool(loads)

    def _refuse_contradictions(
        self, proposal: Proposal, plan: Plan, slot: str, verdict: Verdict
    ) -> None:
        """But for those that the same bytes already run with, in that slot."""
        tuning, known = proposal.tuning, set[Notice]()
        running = self.history.running(slot)
        if running and running.digest == verdict.digest and slot in self.slots.outcomes:
            known.update(self.slots.outcomes[slot].tuned(running.tuning).warnings)
            tuning = tuning or (running.tuning if running.path == str(verdict.path) else None)
        outcome = outcome_of(plan, slot, plan.choices[slot][0], verdict, None)
        new = [each for each in outcome.tuned(tuning or UNTUNED).warnings if each not in known]
        if self.opener.allow_joint_order:
            new = [each for each in new if each.code != JOINT_ORDER_CODE]
        if fault := refusal(new, verdict.path):
            raise fault

    def _open(self, change: Change, proposal: Proposal, plan: Plan) -> Slots:
        """Warm each new file up in the gate's child, and then open the same bytes here."""
        change.progress, old = "opening the files", self.slots
        open_file: Callable[[Path], Network]
        if proposal.at_startup:
            open_file, slots = self.opener.open_file, self.opener.open_at_startup(plan)
        else:
            kept = {} if proposal.config or old.runtime_fault else _unchanged(old, plan, proposal)
            self.forget_unused()
            open_file = self.opener.within_budget(networks_in(old.outcomes), networks_in(kept))
            slots = _with_survivors(validate_slots(plan, open_file, kept), old)
        slots = self._with_stand_ins(proposal, slots, open_file)
        if not proposal.at_startup:
            _require_usable(slots, old, proposal)
        return slots

    def _with_stand_ins(
        self, proposal: Proposal, slots: Slots, open_file: Callable[[Path], Network]
    ) -> Slots:
        admission, outcomes, trials_on = self._admission, dict(slots.outcomes), self.trials_on
        for slot, outcome in slots.outcomes.items():
            if not (outcome.opened and (proposal.at_startup or slot in proposal.withheld)):
                continue
            record = admission.record(slots.plan, slot, outcome, proposal)
            fault = proposal.withheld.get(slot)
            if fault := fault or admission.obstacle(record, outcome.opened, trials_on=trials_on):
                outcomes[slot] = admission.stand_in(
                    slots.plan, record, fault, open_file, trials_on=trials_on
                )
        return replace(slots, outcomes=outcomes)

    def _describe(self, proposal: Proposal, slots: Slots) -> Setup:
        """Give each network its tuning and its record."""
        records = {}
        if slots.plan.policy.enabled and not slots.runtime_fault:
            for slot in dict.fromkeys([*slots.outcomes, *self.history.records]):
                record = self._admission.record(
                    slots.plan, slot, slots.outcomes.get(slot), proposal
                )
                failed_to_open = record.path and not record.digest
                never_used = not record.path and record.is_default and not self.history.of(slot)
                if not (failed_to_open or never_used):
                    records[slot] = record
        return Setup(slots, records)

    def _prove(self, change: Change, proposal: Proposal, setup: Setup) -> Setup:
        """Time and try each policy that has not been admitted with this tuning."""
        if proposal.at_startup or proposal.withheld:
            return setup  # only what needs no proof was let in
        admission, records = self._admission, dict(setup.records)
        config = proposal.config or self.config
        tries = self.body_has_trials and config.settings.duckboard.trial
        unproved = [each for each in records.values() if admission.needs_proof(each, proposal)]
        for record in unproved:
            network = setup.slots.outcomes[record.slot].opened
            assert network
            fault = too_slow(network, Path(str(record.path)))
            if not fault and record.slot not in proposal.named:
                fault = admission.past_failure(record, trials_on=tries)
            if fault:
                raise fault
        for record in unproved:
            if not tries or (record.slot in proposal.named and not proposal.trial):
                continue
            change.accept()
            result = self._trials.judge(change, record.slot, setup, self._offered())
            records[record.slot] = record = replace(record, trial=result, inherited=False)
            if result.verdict == "failed":
                self.history.put(_refused(record))
                self.history.save()
                raise failed_trial(record)
        if tries and proposal.trial and not proposal.urgent:
            self._prove_walk_alone(change, setup)
        return Setup(setup.slots, records)

    def _prove_walk_alone(self, change: Change, setup: Setup) -> None:
        """Once `stand` is turned off, the walk must keep a standing robot up too."""
        new = setup.slots.outcomes
        if self.slots.outcomes["stand"].opened and new["walk"].opened and not new["stand"].opened:
            change.accept()
            result = self._trials.judge(change, "walk", setup, self._offered())
            if result.verdict == "failed":
                fix = "keep a policy in `stand`, or first load a walk that can stand still"
                result = replace(result, fix=fix)
                raise failed_trial(replace(setup.records["walk"], trial=result))

    def _save(self, change: Change, proposal: Proposal, setup: Setup) -> None:
        """The history first, so that no power cut leaves the config with a file but no tuning."""
        history = self.history
        if not setup.records:  # policies are off, or none can be opened
            proposal.edit.write(self.config, self.config_file)
            return
        records, tuning = self._followed(proposal, setup), config_tuning(setup.slots.plan.policy)
        history.write(records, tuning)
        edited = False
        if proposal.urgent:
            self._unsaved = self._unsaved.then(proposal.edit)
        else:
            try:
                tuned = [setup.records[s] for s in proposal.named if s in setup.records]
                if history.unsaved and any(each.tuning != UNTUNED for each in tuned):
                    raise history.unsaved
                edited = proposal.edit.write(self.config, self.config_file)
            except Fault:
                history.save()
                raise
            self._unsaved = self._unsaved.without(proposal.edit)
        change.needless = not edited and records == history.records
        history.adopt(records, tuning)
        self._save_config()
        self._keep_copies()

    def _offer(self, change: Change, proposal: Proposal, setup: Setup) -> None:
        """The tick takes the new table once the robot is at rest."""
        for slot, outcome in setup.slots.outcomes.items():
            if outcome is not self.slots.outcomes.get(slot):
                _log_outcome(slot, outcome, setup.records.get(slot))
        self.config, self.slots = proposal.config or self.config, setup.slots
        if not (change.needless and len(change.slots) == 1):
            self.failure = None
        skills = [slot for slot in change.slots if slot not in SLOTS and proposal.why]
        self.withdrawal = (
            Notice("probation.returned", f"{skills[0]}: {proposal.why}") if skills else None
        )
        self.controller.offered = MotionTable(setup.slots, self._hz, setup.tunings)
        if len(change.slots) == 1:
            change.installed = self.history.running(*change.slots)

    def _followed(self, proposal: Proposal, setup: Setup) -> Records:
        """The history as it will be once `setup` runs."""
        self.probation.count()
        history, felled_by = self.history, self.probation.felled_by()
        records = history.records
        for slot, record in setup.records.items():
            # The old policy drove on while the new one was tried.
            if counted := next((r for r in history.of(slot) if r.same_load(record)), None):
                record = replace(record, driven_s=counted.driven_s, falls=counted.falls)
            before = history.running(slot)
            if before and not before.same_load(record):
                ending, why = proposal.ending, proposal.why
                if before == felled_by and ending == "replaced":
                    ending, why = "withdrawn", "it felled the robot on its probation"
                records = with_record(records, replace(before, state=ending, note=why))
                if proposal.why:
                    record = replace(record, note=f"back in place, because {proposal.why}")
            records = with_record(records, record)
        return without_old_skills(records, setup.slots.outcomes)

    def _keep_copies(self) -> None:
        """An export may overwrite a running file. Trials, undo and stand-ins then use its copy."""
        for record in filter(None, map(self.history.running, self.history.records)):
            if record.path and record.digest:
                keep_copy(Path(record.path), record.digest, self.state_dir)

    def _save_config(self) -> None:
        try:
            self._unsaved.write(self.config, self.config_file)
            self._unsaved = ConfigEdit()
        except Fault as fault:
            self._unsaved_because = str(fault)

    def _offered(self) -> Setup:
        records = ((slot, self.record_of(self.slots, slot)) for slot in self.slots.outcomes)
        return Setup(self.slots, {slot: record for slot, record in records if record})

    @property
    def trials_on(self) -> bool:
        return self.body_has_trials and self.config.settings.duckboard.trial

    @property
    def running(self) -> Slots:
        motions = self.controller.motions
        return motions.slots if motions else self.slots

    @property
    def change_error(self) -> str | None:
        if self._unsaved and self._unsaved_because:
            return f"a withdrawn policy is still in the config: {self._unsaved_because}"
        return self.failure

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved or self.history.unsaved)

    def record_of(self, slots: Slots, slot: str) -> SlotRecord | None:
        """The record of the file that `slots` has there, if it is still the slot's policy."""
        record, row = self.history.running(slot), slots.outcomes[slot]
        path, digest = row.choice.path, row.opened.digest if row.opened else None
        same = record and (record.path, record.digest) == (path and str(path), digest)
        return record if same else None

    def save(self) -> None:
        """Write the time driven, and whatever a full disk has kept back."""
        self.probation.count()
        self.history.save()
        self._save_config()
        self._keep_copies()

    def show_errors(self, errors: Mapping[str, Fault]) -> None:
        """What runs goes on, and these slots say why they did not change."""
        outcomes = dict(self.slots.outcomes)
        for slot, error in errors.items():
            broken = outcomes[slot].default_fault is outcomes[slot].error is not None
            default_fault = error if broken else outcomes[slot].default_fault
            outcomes[slot] = replace(outcomes[slot], error=error, default_fault=default_fault)
            log.warning("%s: %s (%s)", slot, error, error.fix)
        self.slots = replace(self.slots, outcomes=outcomes)
        self.controller.offered = MotionTable(self.slots, self._hz, self._offered().tunings)

    def holds_unused(self) -> bool:
        return len(self.opener.networks) > len(self._used())

    def forget_unused(self) -> None:
        self.opener.keep_only(self._used())

    def _used(self) -> set[Network]:
        return networks_in(self.slots.outcomes) | networks_in(self.running.outcomes)


def _refused(record: SlotRecord) -> SlotRecord:
    """A record of its own, since the same file may go on running with its old tuning."""
    return replace(
        record, state="refused", loaded_at=time.time(), driven_s=0, falls=0, probation=False
    )


def _unchanged(old: Slots, plan: Plan, proposal: Proposal) -> dict[str, Outcome[Network]]:
    """The networks that stay as they are, whatever their files hold by now."""
    kept = {}
    for slot, outcome in old.outcomes.items():
        before, now = old.plan.choices[slot], plan.choices.get(slot, ())
        if slot in proposal.reopen or (now != before if outcome.error else now[:1] != before[:1]):
            continue
        kept[slot] = outcome
        if proposal.policy and outcome.opened:  # its warnings depend on the mode and the tuning
            kept[slot] = outcome_of(plan, slot, outcome.choice, outcome.opened, outcome.error)
    return kept


def _with_survivors(new: Slots, old: Slots) -> Slots:
    """An override whose file no longer loads leaves its old network running."""
    outcomes = dict(new.outcomes)
    for slot, outcome in new.outcomes.items():
        before = old.outcomes.get(slot)
        failed = outcome.error and outcome is not before
        if failed and before and before.opened and before.choice.overridden:
            default_fault = None if old.broken else outcome.default_fault
            outcomes[slot] = replace(before, error=outcome.error, default_fault=default_fault)
    return replace(new, outcomes=outcomes)


def _require_usable(new: Slots, old: Slots, proposal: Proposal) -> None:
    """The files that were asked for must load, and a change must not break a whole set."""
    asked = [*proposal.named, *([proposal.returning.slot] if proposal.returning else [])]
    outcomes = [new.outcomes[slot] for slot in asked if slot in new.outcomes]
    faults = [new.runtime_fault if asked else None, *(each.error for each in outcomes)]
    if old.plan.policy.enabled and not old.broken:
        faults += [new.runtime_fault, *(each.default_fault for each in new.outcomes.values())]
    for fault in filter(None, faults):
        raise fault


def _log_outcome(slot: str, outcome: Outcome[Network], record: SlotRecord | None) -> None:
    if outcome.error:
        log.warning("%s: %s (%s)", slot, outcome.error_text, outcome.error.fix)
    if outcome.opened and record:
        log.info("%s runs %s (%s)", slot, outcome.choice.path, outcome.opened.digest[:12])
        for warning in outcome.tuned(record.tuning).warnings:
            log.warning("%s: %s", slot, warning)

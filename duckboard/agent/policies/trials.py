"""The short trial, between a policy's warm-up and its swap.

The twin is an estimate, and a false refusal is worse than none. So it refuses only a policy that
falls where the one doing that job stays up. A trial that does not finish raises.
"""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from duckboard.agent.policies.queue import Change
from duckboard.bodies.twin.figures import Figures
from duckboard.config.settings import Settings
from duckboard.control.motions import MotionTable
from duckboard.errors import Fault
from duckboard.fit.store import fitted_figures
from duckboard.model.errors import PolicyFault
from duckboard.policy.gate import Gate, Verdict
from duckboard.policy.network import Network
from duckboard.slots.history import History
from duckboard.slots.history_file import SlotRecord, TrialResult
from duckboard.slots.store import find_bytes
from duckboard.slots.tuning import SlotTuning
from duckboard.slots.validation import Outcome, Validation

if TYPE_CHECKING:
    from duckboard.trial.lineup import Lineup

log = logging.getLogger(__name__)


class FellInTrial(PolicyFault):
    code = "policy.failed_trial"


class Setup(Struct, frozen=True):
    """A network for each slot, with its record: all that says how a robot drives."""

    slots: Validation[Network]
    records: Mapping[str, SlotRecord]

    @property
    def tunings(self) -> dict[str, SlotTuning]:
        return {slot: record.tuning for slot, record in self.records.items() if record.digest}


class Trials:
    def __init__(
        self, gate: Gate, history: History, settings: Settings, state_dir: Path, body: str
    ) -> None:
        self._gate, self._history, self._body = gate, history, body
        self._settings, self._state_dir = settings, state_dir

    def judge(self, change: Change, slot: str, new: Setup, old: Setup) -> TrialResult:
        """Only a verdict of "failed" refuses it. The robot's fitted twin is asked first."""
        if not (figures := fitted_figures(self._state_dir, self._body)):
            return self._compare(change, slot, new, old, None)
        fitted = self._compare(change, slot, new, old, figures)
        if not fitted.fell:
            return fitted
        # On a robot so worn that every policy falls, a broken export must still be refused.
        if (usual := self._compare(change, slot, new, old, None)).verdict == "failed":
            return usual
        reason = f"with this robot's fitted figures, {fitted.reason}"
        record = new.records[slot]
        # What has driven this robot before stays a way back.
        if fitted.verdict != "failed" or any(
            map(record.drives_like, self._history.admitted(record))
        ):
            return TrialResult("inconclusive", reason, fell=True)
        fix = "repair what `duckboard doctor` names, or train on the ranges from `duckboard fit`"
        return TrialResult("failed", reason, True, fix, twin=_name_of(figures))

    def still_holds(self, result: TrialResult | None) -> bool:
        """A fitted twin's refusal ends with that twin, as after a repair."""
        if not (result and result.twin):
            return True
        return result.twin == _name_of(fitted_figures(self._state_dir, self._body))

    def _compare(
        self, change: Change, slot: str, new: Setup, old: Setup, figures: Figures | None
    ) -> TrialResult:
        candidate = replace(self._lineup(slot, new.slots, new.tunings), figures=figures)
        result = self._run(change, candidate, f"trying {slot} on the twin")
        if not result.fell:
            return result
        excuse = "no policy is in that slot to compare it with"
        for rival in self._rivals(slot, new, old):
            doing = f"trying the present {slot} on the twin"
            yardstick = self._run(change, replace(rival, figures=figures), doing)
            if not figures:  # its record would outlast a repair
                self._note(slot, rival, yardstick)
            if yardstick.verdict == "passed":
                # The search looks for a mistake in the export, which a worn twin would mislead.
                return result if figures else self._explain(change, candidate, rival, result)
            excuse = "so does the policy that did that job"
            if not yardstick.fell:
                excuse = f"the one before it cannot be tried: {yardstick.reason}"
        reason = f"it fails on the twin ({result.reason}), but {excuse}"
        return TrialResult("inconclusive", reason, fell=True)

    def _rivals(self, slot: str, new: Setup, old: Setup) -> Iterator["Lineup"]:
        """What does this slot's job now; and what its file held before, if a stand-in runs."""
        if old.slots.plan.policy.mode == "roller":
            # The twin has feet, so only what last did the job on feet can be compared.
            on_feet = next((each for each in self._history.earlier(slot) if each.triable), None)
            yield from self._in_its_place(on_feet, new)
        running = old.records.get(slot)
        if running and running.digest:
            yield self._lineup(slot, old.slots, old.tunings)
        elif slot == "stand" and (walk := self._walk_as_stand(old)):
            yield walk
        path = new.records[slot].path
        before = next((each for each in self._history.earlier(slot) if each.path == path), None)
        if not (running and running.path == path):
            yield from self._in_its_place(before, new)

    def _in_its_place(self, record: SlotRecord | None, new: Setup) -> Iterator["Lineup"]:
        """An earlier policy among the new slots, if its bytes can still be found."""
        if not (record and record.path and record.digest):
            return
        if path := find_bytes(Path(record.path), record.digest, self._state_dir):
            file = Verdict(path, record.digest, recurrent=False, needs_runtime="")
            tunings = new.tunings | {record.slot: record.tuning}
            yield self._lineup(record.slot, new.slots, tunings, file)

    def _walk_as_stand(self, old: Setup) -> "Lineup | None":
        """With `stand` empty, the walk keeps a robot standing, at the walk's own scale and gain."""
        walk = MotionTable(old.slots, self._settings.control.hz, old.tunings).walk
        if not walk:
            return None
        tuning = SlotTuning(walk.scale, walk.gain, *walk.lowpass)
        outcomes = {**old.slots.outcomes, "stand": old.slots.outcomes["walk"]}
        return self._lineup("stand", replace(old.slots, outcomes=outcomes), {"stand": tuning})

    def _lineup(
        self,
        slot: str,
        slots: Validation[Network],
        tunings: Mapping[str, SlotTuning],
        instead: Verdict | None = None,
    ) -> "Lineup":
        from duckboard.trial.lineup import Lineup, balancers_of

        outcomes: dict[str, Outcome[Verdict]] = {}
        for name, outcome in slots.outcomes.items():
            path, network, file = outcome.choice.path, outcome.opened, None
            if path and network and name in (slot, *balancers_of(slot)):
                # A file that runs may have been overwritten since it was opened.
                path = find_bytes(path, network.digest, self._state_dir) or path
                file = Verdict(path, network.digest, network.recurrent, needs_runtime="")
            outcomes[name] = Outcome(outcome.choice, file)
        if instead:
            outcomes[slot] = replace(outcomes[slot], opened=instead)
        settings = replace(self._settings, policy=slots.plan.policy)
        return Lineup.of(slot, Validation(slots.plan, outcomes), settings, tunings)

    def _run(self, change: Change, lineup: "Lineup", doing: str) -> TrialResult:
        from duckboard.trial.results import BLEW_UP, Judgement
        from duckboard.trial.short import short_trial, trial_key

        if cached := self._history.trials.get(key := trial_key(lineup)):
            return cached
        change.on_twin, change.progress = True, doing

        def tell(fraction: float) -> None:
            if quarters := int(4 * fraction):
                change.progress = f"{doing}: {25 * quarters} %"

        card = short_trial(self._gate, lineup, lambda progress: tell(progress.fraction))
        reason = "; ".join(map(str, card.reasons[:1] or card.warnings)) or None
        # A policy that makes the simulation diverge has not kept the twin up.
        fell = card.verdict is Judgement.FAILED or any(r.code == BLEW_UP for r in card.reasons)
        if card.verdict is Judgement.INCONCLUSIVE and not fell:
            return TrialResult("inconclusive", reason)
        result = TrialResult("failed" if fell else "passed", reason, fell)
        log.info("%s: %s: %s", doing, result.verdict, reason or "it stays up")
        self._history.remember(key, result)
        return result

    def _note(self, slot: str, rival: "Lineup", result: TrialResult) -> None:
        """A running policy that had no trial now has a result, which never counts against it."""
        record = self._history.running(slot)
        if record and record.digest == rival.policy.digest and not record.trial:
            result = replace(result, verdict="inconclusive") if result.fell else result
            self._history.put(replace(record, trial=result, inherited=False))

    def _explain(
        self, change: Change, fallen: "Lineup", rival: "Lineup", result: TrialResult
    ) -> TrialResult:
        from duckboard.trial.short import likely_causes, trial_key

        if result.fix:
            return result
        change.on_twin, change.progress = True, "it fell on the twin; looking for the cause"
        if causes := likely_causes(self._gate, fallen, rival):
            reason = f"{result.reason}. Likely cause: {causes[0].message}"
            result = replace(result, reason=reason, fix=causes[0].fix)
            self._history.remember(trial_key(fallen), result)
        return result


def _name_of(figures: Figures | None) -> str:
    return hashlib.sha256(repr(figures).encode()).hexdigest()[:16]


def failed_trial(record: SlotRecord) -> Fault:
    result = record.trial or TrialResult("failed", "it fell")
    fix = result.fix or "mend the export or its tuning, with `duckboard trial --explain`"
    return FellInTrial(
        f"failed its trial on the twin, where the policy before it stays up: {result.reason}",
        expected="a policy that keeps the twin upright",
        found=str(result.reason),
        fix=f"{fix}; `duckboard load --no-trial` runs it all the same",
        path=Path(str(record.path)),
    )

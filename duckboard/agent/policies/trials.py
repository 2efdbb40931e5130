"""The gate's trial, between a policy's load and its swap.

The twin is an estimate, and a false refusal is worse than none. So it refuses only a policy that
falls where the one now in that role stays up.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from duckboard.agent.policies import copies
from duckboard.agent.policies.history import Slots, entry_of
from duckboard.agent.policies.loader import Loader
from duckboard.agent.policies.queue import Change
from duckboard.model.errors import PolicyFault
from duckboard.policy.errors import RuntimeFault
from duckboard.policy.gate import Gate, Verdict
from duckboard.slots.history_file import Entry, Finding
from duckboard.slots.tuning import SlotTuning
from duckboard.slots.validation import Outcome, Validation

if TYPE_CHECKING:
    from duckboard.trial.lineup import Lineup

log = logging.getLogger(__name__)


class FellInTrial(PolicyFault):
    code = "policy.failed_trial"


class Trials:
    def __init__(self, loader: Loader, gate: Gate, body: str) -> None:
        self._loader, self._history, self._gate = loader, loader.history, gate
        self.suit_body = body in ("bus", "twin")
        self._copies: dict[str, Path] = {}

    @property
    def are_on(self) -> bool:
        return self.suit_body and self._loader.config.settings.duckboard.trial

    def admit(self, change: Change, new: Slots, entry: Entry) -> Entry:
        """`entry` with its verdict. Raises where it must not drive."""
        loader, role = self._loader, entry.role
        if entry.trial or new.broken:
            return entry
        tunings = self._history.tunings(new) | {role: entry.tuning}
        candidate = self._lineup(role, new, tunings)
        finding = self._find(change, candidate, f"trying {role} on the twin")
        if not finding.fell:
            return replace(entry, trial=finding)
        if loader.slots.broken or not entry_of(loader.slots, role).digest:
            return _excused(entry, finding, "no policy is in that slot to compare it with")
        running = self._lineup(role, loader.slots, self._history.tunings(loader.slots))
        yardstick = self._find(change, running, f"trying the present {role} on the twin")
        if present := self._history.describing(loader.slots, role):
            doubt = replace(yardstick, verdict="inconclusive") if yardstick.fell else yardstick
            self._history.update(present, replace(present, trial=present.trial or doubt))
        if yardstick.fell:
            return _excused(entry, finding, "so does the policy that was in that slot")
        if yardstick.verdict == "inconclusive":
            return _excused(entry, finding, f"the one before it was not tried: {yardstick.reason}")
        finding = self._explain(change, candidate, running, finding)
        self._history.add(replace(entry, state="refused", trial=finding, probation=False))
        self._history.save()
        raise FellInTrial(
            f"failed its trial on the twin, where the present {role} stays up: {finding.reason}",
            expected="a policy that keeps the twin upright",
            found=str(finding.reason),
            fix=f"{finding.fix or 'mend the export'}; `duckboard trial --explain` says more, and "
            "`duckboard load --no-trial` runs it all the same",
            path=Path(str(entry.path)),
        )

    def keep_copies(self) -> None:
        """A new file is compared with the running one, which by then may have been overwritten."""
        if self.suit_body:
            self._copies = copies.keep(self._loader, self._copies)

    def _lineup(self, role: str, slots: Slots, tunings: Mapping[str, SlotTuning]) -> "Lineup":
        from duckboard.trial.lineup import Lineup

        outcomes: dict[str, Outcome[Verdict]] = {}
        for name, outcome in slots.outcomes.items():
            path, network, file = outcome.choice.path, outcome.opened, None
            if path and network:
                path = self._copies.get(network.digest, path)
                file = Verdict(path, network.digest, network.recurrent, needs_runtime="")
            outcomes[name] = Outcome(outcome.choice, file)
        settings = structs.replace(self._loader.config.settings, policy=slots.plan.policy)
        return Lineup.of(role, Validation(slots.plan, outcomes), settings, tunings)

    def _find(self, change: Change, lineup: "Lineup", doing: str) -> Finding:
        from duckboard.trial.results import Judgement
        from duckboard.trial.short import short_trial, trial_key

        if remembered := self._history.findings.get(key := trial_key(lineup)):
            return remembered
        change.on_twin, change.progress = True, doing

        def tell(fraction: float) -> None:
            if quarters := int(4 * fraction):
                change.progress = f"{doing}: {25 * quarters} %"

        card = short_trial(self._gate, lineup, lambda progress: tell(progress.fraction))
        self._require_running()
        reason = "; ".join(map(str, card.reasons[:1] or card.warnings)) or None
        if card.verdict is Judgement.INCONCLUSIVE:
            return Finding("inconclusive", reason)
        fell = card.verdict is Judgement.FAILED
        finding = Finding("failed" if fell else "passed", reason, fell)
        log.info("%s: %s: %s", doing, finding.verdict, reason or "it stays up")
        self._history.remember(key, finding)
        return finding

    def _explain(self, change: Change, new: "Lineup", old: "Lineup", finding: Finding) -> Finding:
        from duckboard.trial.short import likely_causes, trial_key

        if finding.fix:
            return finding
        change.on_twin, change.progress = True, "it fell on the twin; looking for the cause"
        if causes := likely_causes(self._gate, new, old):
            reason = f"{finding.reason}. Likely cause: {causes[0].message}"
            finding = replace(finding, reason=reason, fix=causes[0].fix)
            self._history.remember(trial_key(new), finding)
        return finding

    def _require_running(self) -> None:
        """A trial that the agent's own stop cut short must not let a policy in."""
        if self._loader.stopping:
            raise RuntimeFault(
                "the agent stopped during the trial",
                expected="a running agent",
                found="one that is stopping",
                fix="start it, and load the policy again",
            )


def _excused(entry: Entry, finding: Finding, why: str) -> Entry:
    reason = f"it fails on the twin ({finding.reason}), but {why}"
    return replace(entry, trial=Finding("inconclusive", reason, fell=True))

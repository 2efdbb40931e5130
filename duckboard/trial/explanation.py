"""Says what is wrong with a policy that failed, by finding the correction that makes it pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from duckboard.policy.task import Report
from duckboard.trial import symptoms
from duckboard.trial.corrections import Rarity
from duckboard.trial.lineup import Lineup
from duckboard.trial.mistakes import all_corrections
from duckboard.trial.results import Cause, Run
from duckboard.trial.scenarios import calm_course

# The second round is five times the work, and is played only if the first finds nothing.
ROUNDS = ((Rarity.USUAL, Rarity.KNOWN, Rarity.RARE), (Rarity.FAR_FETCHED,))
_MOST_CAUSES = 3
_NEARLY_AS_GOOD = 0.3


@dataclass(frozen=True)
class Findings:
    mending: tuple[tuple[float, Cause], ...] = ()
    """The causes whose correction makes it pass, each with its cost: the lower, the likelier."""
    symptoms: tuple[Cause, ...] = ()
    """What to say where no correction mends it."""


@dataclass(frozen=True)
class Search:
    """One of `shares` equal parts of a round, so that each core can take one."""

    lineup: Lineup
    calm: tuple[Run, ...]
    rarities: tuple[Rarity, ...]
    share: int = 0
    shares: int = 1

    def run(self, report: Report) -> Findings:
        from duckboard.trial import search
        from duckboard.trial.runner import Runner

        runner = Runner(self.lineup, report)
        if constant := symptoms.constant_output(runner.network()):
            return Findings(symptoms=(constant,))
        asked = {run.axis for run in self.calm}
        deaf = symptoms.ignored_commands(runner.network(), asked)
        corrections = [c for c in all_corrections(runner.action_scale) if c.rarity in self.rarities]
        corrections = corrections[self.share :: self.shares]
        glance, course = search.glance(runner, self.calm), calm_course(self.lineup)
        mending = []
        for done, correction in enumerate(corrections):
            runner.fraction = done / len(corrections)
            runner.beat()
            if deaf and symptoms.ignored_commands(runner.network(correction), asked):
                continue
            if search.passes(runner, glance, correction) is None:
                continue
            if runs := search.passes(runner, course, correction):
                mending.append((search.cost(runner, runs, correction), correction.cause("passes")))
        shown = deaf or symptoms.ignored_sensors(runner.network())
        rest = () if deaf else (symptoms.NOTHING_HELPS,)
        return Findings(tuple(mending), (shown, *rest) if shown else rest)


def causes(findings: Sequence[Findings]) -> tuple[Cause, ...]:
    """Best first."""
    mending = sorted(
        (each for found in findings for each in found.mending),
        key=lambda each: (each[0], each[1].message),
    )
    if not mending:
        return findings[0].symptoms
    near = (cause for cost, cause in mending if cost < mending[0][0] + _NEARLY_AS_GOOD)
    return tuple(dict.fromkeys(near))[:_MOST_CAUSES]

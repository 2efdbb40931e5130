"""Says what is wrong with a policy that failed: from its file, its outputs, and then a search."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from msgspec import Struct

from duckboard.model.declarations import Contradiction
from duckboard.model.file import read_unchanged
from duckboard.model.graph import GraphEnds, graph_ends
from duckboard.policy.task import Report, Task
from duckboard.trial import judging
from duckboard.trial.explain import symptoms
from duckboard.trial.explain.corrections import Rarity
from duckboard.trial.explain.mistakes import all_corrections
from duckboard.trial.lineup import Lineup
from duckboard.trial.results import Cause, Run, Scorecard

T = TypeVar("T")
ROUNDS = {(Rarity.USUAL, Rarity.KNOWN): 800, (Rarity.RARE,): 800, (Rarity.FAR_FETCHED,): 2000}
"""Each is played only if none before it helped, and for at most so many simulated seconds."""
_MOST_CAUSES = 3
_NEARLY_AS_GOOD = 0.3
_WIDEST_TARGET_RAD = 1.1  # from home, that sound walks ask for

_NO_NORMALISER = Cause(
    "no_normaliser",
    "its graph does not begin with an observation normaliser, though one may be folded into its "
    "first layer",
    "if training had one and the export left it out, put its mean and deviation inside the graph",
)


class Evidence(Struct, frozen=True):
    """What a file's graph and outputs show, with no physics."""

    ends: GraphEnds
    constant: Cause | None
    deaf: Cause | None
    numb: Cause | None


class Probe(Struct, frozen=True):
    lineup: Lineup

    def run(self, report: Report) -> Evidence:
        from duckboard.trial.run.runner import Runner

        file, network = self.lineup.policy, Runner(self.lineup, report, 1).network()
        return Evidence(
            graph_ends(read_unchanged(file.path, file.digest, file.root)),
            symptoms.constant_output(network),
            symptoms.ignored_commands(network) if self.lineup.role == "walk" else None,
            symptoms.ignored_sensors(network),
        )


class Mends(Struct, frozen=True):
    causes: list[tuple[float, Cause]]
    """Those whose correction makes it pass, each with its cost: the lower, the likelier."""
    tried: int


class Search(Struct, frozen=True):
    """One of `shares` equal parts of a round, so that each core can take one."""

    lineup: Lineup
    calm: tuple[Run, ...]
    rarities: tuple[Rarity, ...]
    deaf: bool = False
    share: int = 0
    shares: int = 1

    def run(self, report: Report) -> Mends:
        from duckboard.trial.explain.search import search
        from duckboard.trial.run.runner import Runner

        runner = Runner(self.lineup, report)
        corrections = all_corrections(runner.tuning.action_scale or 0)
        wanted = [each for each in corrections if each.rarity in self.rarities]
        wanted = wanted[self.share :: self.shares]
        if self.deaf:
            wanted = [c for c in wanted if not symptoms.ignored_commands(runner.network(c))]
        return Mends(*search(runner, self.calm, wanted, ROUNDS[self.rarities] / self.shares))


class RunAll(Protocol):
    def __call__(self, tasks: Sequence[Task[T]]) -> list[T]:
        """Their answers, in order."""


def explain(lineup: Lineup, card: Scorecard, run_all: RunAll, cores: int = 1) -> tuple[Cause, ...]:
    """The likeliest first."""
    # A search would only find some correction that happens to make up for what the file admits.
    if declared := [each for each in card.warnings if isinstance(each, Contradiction)]:
        return tuple(Cause(d.code.removeprefix("policy."), d.message, d.fix) for d in declared)
    (evidence,) = run_all([Probe(lineup)])
    if evidence.constant:
        return (*_clipped(evidence.ends, card), evidence.constant)
    balances = _balances(lineup, card)
    calm = tuple(run.without_pictures() for run in card.usual[0].runs)
    found: list[Mends] = []
    # The far-fetched mistakes are of the kind that no policy can stand with.
    for rarities in list(ROUNDS)[: -1 if balances else None]:
        deaf = evidence.deaf is not None
        found += run_all([Search(lineup, calm, rarities, deaf, n, cores) for n in range(cores)])
        if mends := _likeliest(found):
            return (*_clipped(evidence.ends, card), *mends)
    idle = (
        balances and not card.usual[0].falls and judging.stands_still(judging.mean_runs(card.calm))
    )
    shown = (*_clipped(evidence.ends, card), *filter(None, [evidence.numb]))
    if idle:
        return (_never_walks(evidence.deaf), *shown)
    if evidence.deaf:
        return (evidence.deaf, *shown)
    suspects_normaliser = not balances and not evidence.ends.normaliser
    tried = sum(each.tried for each in found)
    return (*shown, _nothing_found(tried), *([_NO_NORMALISER] if suspects_normaliser else []))


def _clipped(ends: GraphEnds, card: Scorecard) -> tuple[Cause, ...]:
    scale = card.tuning and card.tuning.action_scale
    if not ends.clip or min(-ends.clip[0], ends.clip[1]) * (scale or 1) >= _WIDEST_TARGET_RAD:
        return ()
    message = (
        f"its graph ends in a Clip from {ends.clip[0]:g} to {ends.clip[1]:g}, where sound policies "
        f"ask for targets up to {_WIDEST_TARGET_RAD} rad from home"
    )
    fix = "export it without that Clip, unless training clipped its actions in the same way"
    return (Cause("clipped_actions", message, fix),)


def _never_walks(deaf: Cause | None) -> Cause:
    message = "it balances and ignores every command, so it may simply never have learned to walk"
    fix = "if it is meant only to stand, try it with --slot stand; if it walks in training, "
    if deaf:
        return Cause(
            deaf.code,
            f"{deaf.message}. It balances, so it may simply never have learned to walk",
            fix + deaf.fix,
        )
    return Cause("never_learned", message, f"{fix}check that this is the checkpoint that walked")


def _balances(lineup: Lineup, card: Scorecard) -> bool:
    """Where another policy does the standing, the one on trial must stay up in some other run."""
    if not lineup.has_balancer:
        return judging.can_stand(card.usual)
    return any(not run.mishap for run in card.calm if run.axis is not None)


def _likeliest(found: Sequence[Mends]) -> tuple[Cause, ...]:
    costed = sorted((c for each in found for c in each.causes), key=lambda c: (c[0], c[1].message))
    near = (cause for cost, cause in costed if cost < costed[0][0] + _NEARLY_AS_GOOD)
    return tuple(dict.fromkeys(near))[:_MOST_CAUSES]


def _nothing_found(tried: int) -> Cause:
    return Cause(
        "no_correction",
        f"no cause was found: none of the {tried:,} corrections that were tried makes it pass",
        "it may have several mistakes at once, or be trained on another body, such as one with no "
        "delay or backlash: to try it on that body, give --model or --robot",
    )

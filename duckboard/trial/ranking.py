"""Which of two policies is clearly the better, and from that the ranks of many."""

import math
from collections.abc import Sequence

from msgspec import Struct

from duckboard.trial.results import DRIFTS, Judgement, Scorecard
from duckboard.trial.scores import SCORES, Estimate, Samples, Score

_VERDICTS = Judgement.PASSED, Judgement.INCONCLUSIVE, Judgement.FAILED
VERDICT, DRIFT = "verdict", "drift_turning"


class Standing(Struct, frozen=True):
    rank: int
    behind: int | None = None
    """The index of a policy of the rank above, which is clearly better."""
    decided_by: str | None = None
    """`verdict`, or the key of the score that shows it."""


class Contender:
    """A scorecard, with its samples worked out once: a sweep compares every pair."""

    def __init__(self, card: Scorecard) -> None:
        self.tier = _VERDICTS.index(card.verdict), card.error is not None
        self.passed = card.verdict is Judgement.PASSED
        self.drifts = any(warning.code == DRIFTS for warning in card.warnings)
        self.merits = {key: _merits(score, card) for key, score in SCORES.items() if score.best}

    def compare(self, other: "Contender") -> tuple[int, str | None]:
        """1 if this one is clearly better, -1 if clearly worse, else 0; and what decided it."""
        if self.tier != other.tier:
            return (1 if self.tier < other.tier else -1), VERDICT
        if self.passed and self.drifts != other.drifts:
            return (1 if other.drifts else -1), DRIFT
        for key, ours in self.merits.items() if self.passed else ():
            if sign := _clear_difference(ours, other.merits[key], SCORES[key].margin):
                return sign, key
        return 0, None


def standings(cards: Sequence[Scorecard]) -> list[Standing]:
    """In the order given. Of those that share a rank, none is clearly better than another."""
    contenders = [Contender(card) for card in cards]
    defeats: list[dict[int, str | None]] = [{} for _ in cards]
    for first, one in enumerate(contenders):
        for second, other in enumerate(contenders[:first]):
            sign, key = one.compare(other)
            if sign:
                winner, loser = (first, second) if sign > 0 else (second, first)
                defeats[loser][winner] = key
    found: dict[int, Standing] = {}
    while left := [index for index in range(len(cards)) if index not in found]:
        # Three may beat each other in a ring, so the next rank is not always unbeaten.
        counts = {index: len(defeats[index].keys() - found.keys()) for index in left}
        rank, above, fewest = len(found) + 1, list(reversed(found)), min(counts.values())
        for index in (index for index in left if counts[index] == fewest):
            behind = next((winner for winner in above if winner in defeats[index]), None)
            key = None if behind is None else defeats[index][behind]
            found[index] = Standing(rank, behind, key)
    return [found[index] for index in range(len(cards))]


def _merits(score: Score, card: Scorecard) -> Samples:
    """Signed so that more is better. A drift counts in the direction of its own mean."""
    samples = score.samples(card)
    sign = 1.0 if score.best == "high" else -1.0
    if score.best == "zero":
        sign = -math.copysign(1, sum(filter(None, samples)))
    return [sample and sign * sample for sample in samples]


def _clear_difference(ours: Samples, theirs: Samples, margin: float) -> int:
    """Body by body, since bodies differ far more than close checkpoints do."""
    pairs = zip(ours, theirs, strict=False)
    lead = Estimate.of(a - b for a, b in pairs if a is not None and b is not None)
    if not lead or lead.interval is None or abs(lead.value) - lead.interval <= margin:
        return 0
    return 1 if lead.value > 0 else -1

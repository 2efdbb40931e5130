"""The end of a trial: each policy with its rank, and what was run. It is what `--json` gives."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, Self

from msgspec import Struct, to_builtins

from duckboard.bodies.twin.figures import Figures
from duckboard.trial.ranking import DRIFT, VERDICT, Contender, standings
from duckboard.trial.results import DRIFTS, Judgement, Run, Scorecard
from duckboard.trial.scores import HEADLINES, SCORES, Estimate, estimates

Versus = Literal["worse", "same", "better"]
_VERSUS: dict[int, Versus] = {-1: "worse", 0: "same", 1: "better"}
_DECIMALS = 4


class Setup(Struct, frozen=True):
    slot: str
    hz: int
    figures: Figures
    robot_file: Path | None
    model_file: Path | None
    bodies: int
    seed: int
    versions: dict[str, str]


class TriedPolicy(Struct, frozen=True):
    path: str
    """As it was named: a file, a URL or a Hub name."""
    card: Scorecard
    scores: dict[str, Estimate | None]
    rank: int | None = None
    """None for the reference."""
    decided_by: str | None = None
    behind: str | None = None
    """A policy of the rank above that is clearly better, by `decided_by`."""
    versus: Versus | None = None
    versus_by: str | None = None
    """How it compares with the reference, and what decided that."""

    @property
    def verdict(self) -> Judgement:
        return self.card.verdict

    @property
    def gets_up(self) -> str:
        """In words; empty where that was not tried."""
        sides = self.card.gets_up
        return "" if sides is None else f"from its {' and '.join(sides)}" if sides else "no"

    @property
    def comparison(self) -> str:
        """With the reference, in words."""
        if not self.versus_by:
            return "it cannot be told apart"
        return f"clearly {self.versus}, by {_deciding_name(self.versus_by)}"

    @property
    def why(self) -> str:
        """What decided its rank, in a few words."""
        drifts = [warning for warning in self.card.warnings if warning.code == DRIFTS]
        if told := self.card.reasons or (drifts if self.decided_by in (None, DRIFT) else ()):
            return told[0].text
        return f"{_deciding_name(self.decided_by)}: behind {self.behind}" if self.decided_by else ""


class TrialResult(Struct, frozen=True):
    policies: list[TriedPolicy]
    """The best first."""
    against: TriedPolicy | None
    setup: Setup

    @classmethod
    def of(
        cls,
        cards: Sequence[Scorecard],
        reference: Scorecard | None,
        name: Callable[[Path], str],
        setup: Setup,
    ) -> Self:
        policies, rival = [], reference and Contender(reference)
        for card, standing in zip(cards, standings(cards), strict=True):
            behind = None if standing.behind is None else name(cards[standing.behind].path)
            sign, key = Contender(card).compare(rival) if rival else (None, None)
            ranked = standing.rank, standing.decided_by, behind
            versus = None if sign is None else _VERSUS[sign], key
            policies.append(TriedPolicy(name(card.path), card, estimates(card), *ranked, *versus))
        policies.sort(key=lambda each: (each.rank, each.path))
        if not reference:
            return cls(policies, None, setup)
        return cls(
            policies, TriedPolicy(name(reference.path), reference, estimates(reference)), setup
        )

    @property
    def ok(self) -> bool:
        """Whether none failed."""
        return all(each.verdict is not Judgement.FAILED for each in self.policies)

    @property
    def worse(self) -> list[TriedPolicy]:
        """Those that are clearly worse than the reference."""
        return [each for each in self.policies if each.versus == "worse"]

    @property
    def rows(self) -> list[TriedPolicy]:
        """The policies, and then the reference."""
        return [*self.policies, *filter(None, [self.against])]

    @property
    def headlines(self) -> list[str]:
        """The keys of the scores to show in those rows."""
        return [key for key in HEADLINES if any(each.scores[key] for each in self.rows)]

    def difference(self, policy: TriedPolicy, key: str) -> float | None:
        ours, theirs = policy.scores[key], self.against and self.against.scores[key]
        return ours.value - theirs.value if ours and theirs else None

    def describe_setup(self) -> list[str]:
        setup = self.setup
        body = str(setup.robot_file or "the usual twin")
        body += f", on the model {setup.model_file}" if setup.model_file else ""
        lines = [
            f"body: {body}, {setup.figures.delay_ms:g} ms of delay, {setup.figures.volts:g} V; "
            f"scores from {setup.bodies} varied bodies, seed {setup.seed}",
            f"versions: {', '.join(f'{name} {each}' for name, each in setup.versions.items())}",
        ]
        if tuning := next((each.card.tuning for each in self.policies if each.card.tuning), None):
            values = (f"{key.replace('_', ' ')} {value:g}" for key, value in tuning.given.items())
            lines.insert(0, f"tuning: {setup.slot} at {setup.hz} Hz, {', '.join(values)}")
        return lines

    def to_json(self) -> dict[str, object]:
        policies = [
            _policy_json(each)
            | {"rank": each.rank, "decided_by": each.decided_by, "behind": each.behind}
            | {"versus": each.versus, "versus_by": each.versus_by}
            | {
                "difference": self.against
                and {k: _round(self.difference(each, k), s.summed) for k, s in SCORES.items()}
            }
            for each in self.policies
        ]
        return {
            "ok": self.ok,
            "seed": self.setup.seed,
            "setup": to_builtins(self.setup, enc_hook=str),
            "policies": policies,
            "against": self.against and _policy_json(self.against),
        }


def _deciding_name(key: str) -> str:
    return VERDICT if key == VERDICT else SCORES[key].name


def _policy_json(policy: TriedPolicy) -> dict[str, object]:
    card, scores = policy.card, policy.scores.items()
    return {
        "path": policy.path,
        "digest": card.digest,
        "slot": card.slot,
        "verdict": card.verdict.value,
        "reasons": to_builtins(list(card.reasons)),
        "warnings": [warning.text for warning in card.warnings],
        "warning_codes": [warning.code for warning in card.warnings],
        "tuning": card.tuning and card.tuning.given,
        "scores": {key: each and _round(each.value, SCORES[key].summed) for key, each in scores},
        "intervals": {key: each and _round(each.interval) for key, each in scores},
        "gets_up": None if card.gets_up is None else list(card.gets_up),
        "causes": to_builtins(list(card.causes)),
        "runs": [_run_json(run) for outing in (*card.usual, *card.varied) for run in outing.runs],
        "error": card.error.to_json() if card.error else None,
    }


def _run_json(run: Run) -> dict[str, object]:
    return {
        "scenario": run.scenario,
        "body": run.body,
        "seconds": run.seconds,
        "mishap": to_builtins(run.mishap),
        "asked": list(run.asked),
        "reached": run.reached and [_round(speed) for speed in run.reached],
    }


def _round(value: float | None, whole: bool = False) -> float | None:
    return None if value is None else round(value, None if whole else _DECIMALS)

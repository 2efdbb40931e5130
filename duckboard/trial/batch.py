"""Runs the trials of several policies on all cores, each in a throwaway process."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import psutil
from msgspec.structs import replace

from duckboard.bodies.twin.model import TwinModelFault
from duckboard.errors import Notice
from duckboard.files import MIB
from duckboard.model.errors import PolicyFault
from duckboard.policy.gate import Gate, TaskDied
from duckboard.policy.task import Progress, Task
from duckboard.slots.tuning import UNTUNED
from duckboard.slots.validation import outcome_of
from duckboard.trial import judging
from duckboard.trial.explain import explanation
from duckboard.trial.lineup import Lineup
from duckboard.trial.results import Judgement, Scorecard
from duckboard.trial.run.scenarios import calm_course
from duckboard.trial.scoring import FullTrial

T = TypeVar("T")
ShowProgress = Callable[[str, float], None]
_WORKER_BYTES = 200 * MIB  # twice what one takes with a real policy


class Batch:
    """`show` gets what is being done, and the fraction of it that is."""

    def __init__(self, gate: Gate, show: ShowProgress, *, background: bool = False) -> None:
        self._gate, self._show, self._background = gate, show, background
        self._workers = _workers()

    def score(
        self, lineups: Sequence[Lineup], bodies: int, seed: int, film: bool = False
    ) -> list[Scorecard]:
        """In the order given."""
        obstacles = [judging.obstacle(lineup, calm_course(lineup)) for lineup in lineups]
        paired = list(zip(lineups, obstacles, strict=True))
        trials = [
            FullTrial(lineup, bodies, seed, film) for lineup, obstacle in paired if not obstacle
        ]
        try:
            answers = iter(self._run("trying", trials))
        except TaskDied as death:
            raise _blame_model(death, lineups[0]) from None
        cards = []
        for lineup, obstacle in paired:
            card = judging.unjudged(lineup, obstacle) if obstacle else next(answers)
            if isinstance(card, PolicyFault):
                card = Scorecard.refused(
                    lineup.policy.path, lineup.role, card, lineup.policy.digest
                )
            cards.append(replace(card, warnings=(*card.warnings, *_file_warnings(lineup))))
        return cards

    def explain(self, lineup: Lineup, card: Scorecard) -> Scorecard:
        if card.verdict is not Judgement.FAILED or card.error:
            return card

        def run_all(tasks: Sequence[Task[T]]) -> list[T]:
            answers = []
            for answer in self._run(f"explaining {card.path.name}", tasks):
                if isinstance(answer, PolicyFault):
                    raise answer
                answers.append(answer)
            return answers

        try:
            causes = explanation.explain(lineup, card, run_all, self._workers)
        except PolicyFault as fault:
            return replace(card, error=fault)
        return replace(card, causes=causes)

    def _run(self, doing: str, tasks: Sequence[Task[T]]) -> list[T | PolicyFault]:
        fractions, showing = [0.0] * len(tasks), threading.Lock()

        def run(index: int) -> T | PolicyFault:
            def follow(progress: Progress) -> None:
                with showing:
                    fractions[index] = progress.fraction
                    self._show(doing, sum(fractions) / len(tasks))

            try:
                return self._gate.run(tasks[index], follow, background=self._background)
            except PolicyFault as fault:
                return fault
            finally:
                fractions[index] = 1.0

        pool = ThreadPoolExecutor(self._workers, "trial")
        try:
            return list(pool.map(run, range(len(tasks))))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # closing the gate ends what still runs


def _file_warnings(lineup: Lineup) -> tuple[Notice, ...]:
    """What the file declares is held to the slot and the tuning that it was tried with."""
    role, slots = lineup.role, lineup.slots
    outcome = outcome_of(slots.plan, role, slots.outcomes[role].choice, lineup.policy, None)
    return outcome.tuned(lineup.tunings.get(role, UNTUNED)).warnings


def _workers() -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return max(1, min(cores or 1, psutil.virtual_memory().available // _WORKER_BYTES))


def _blame_model(death: TaskDied, lineup: Lineup) -> TaskDied | TwinModelFault:
    if not lineup.robot_model:
        return death
    return TwinModelFault(
        f"MuJoCo cannot run this model: {death.message}",
        expected="a model of one robot on a floor",
        found=death.found,
        fix="leave out its visual meshes and its terrain, or leave out --model",
        path=lineup.robot_model,
    )

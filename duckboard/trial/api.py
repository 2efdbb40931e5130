"""`duckboard trial`, as one function."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from duckboard import __version__, paths, schema
from duckboard.bodies.twin.figures import NOMINAL
from duckboard.bodies.twin.figures_file import read_figures
from duckboard.config.layers import read_config
from duckboard.config.settings import SLOTS
from duckboard.model.download import Progress
from duckboard.model.errors import PolicyFault
from duckboard.policy.gate import DEFAULT_TIMEOUT_S, Gate
from duckboard.policy.runtime import packaged_version
from duckboard.slots.history import stored_tunings
from duckboard.slots.tuning import UNTUNED, SlotTuning
from duckboard.trial import BODIES, FEWEST_BODIES, MOST_BODIES
from duckboard.trial.batch import Batch, ShowProgress
from duckboard.trial.entrants import Entrants
from duckboard.trial.outcome import Setup, TrialResult
from duckboard.trial.results import Scorecard
from duckboard.trial.sources import Downloads

Source = str | os.PathLike[str]


def trial_policies(
    sources: Source | Iterable[Source],
    *,
    slot: str = "walk",
    against: Source | None = None,
    explain: bool = False,
    robot: Source | None = None,
    model: Source | None = None,
    bodies: int = BODIES,
    seed: int = 0,
    config: Source | None = None,
    policy_dir: Source | None = None,
    state_dir: Source = paths.STATE_DIR,
    sha256: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    film: bool = False,
    show_progress: ShowProgress = lambda *_: None,
    show_download: Progress = lambda *_: None,
    **tuning: float,
) -> TrialResult:
    """Try policies on the twin and rank them, as `duckboard trial` does with the same options.

    `tuning` is `action_scale`, `gain`, `legs_lowpass` and `head_lowpass`. A policy that cannot be
    loaded is one that failed; any other trouble raises a `Fault`.
    """
    own = _checked(slot, bodies, tuning)
    named = [sources] if isinstance(sources, str | os.PathLike) else sources
    settings = read_config(_path(config)).settings
    figures = read_figures(Path(robot)) if robot else None
    with contextlib.ExitStack() as stack:
        downloads = Downloads(stack, show_download)
        gate = stack.enter_context(Gate(timeout_s))
        entrants = Entrants(gate, slot, settings, _path(policy_dir), _path(model), figures)
        stored = stored_tunings(entrants.robot, Path(state_dir))
        untuned, tuned = stored | {slot: UNTUNED}, stored | {slot: own}
        rivals = [entrants.lineup(downloads.one(os.fspath(against)), untuned)] if against else []
        lineups, cards = [], []
        for path, fault in downloads.all([os.fspath(each) for each in named], sha256):
            try:
                if fault:
                    raise fault
                lineups.append(entrants.lineup(path, tuned))
            except PolicyFault as refusal:
                cards.append(Scorecard.refused(path, slot, refusal))
        # Where a daemon runs, this is the robot, and its work comes first.
        batch = Batch(gate, show_progress, background=paths.SOCKET.exists())
        scored = batch.score([*lineups, *rivals], bodies, seed, film)
        reference = scored.pop() if rivals else None
        for lineup, card in zip(lineups, scored, strict=True):
            cards.append(batch.explain(lineup, card) if explain else card)
    versions = {"duckboard": __version__}
    versions |= {name: packaged_version(name) for name in ("onnxruntime", "mujoco-core")}
    files = _path(robot), _path(model)
    setup = Setup(slot, settings.control.hz, figures or NOMINAL, *files, bodies, seed, versions)
    return TrialResult.of(cards, reference, downloads.name, setup)


def _checked(slot: str, bodies: int, tuning: dict[str, float]) -> SlotTuning:
    """What the command's own options check, for a caller in Python."""
    if slot not in SLOTS:
        raise ValueError(f"slot is {slot!r}, expected one of {', '.join(SLOTS)}")
    if bodies and not FEWEST_BODIES <= bodies <= MOST_BODIES:
        raise ValueError(f"bodies is {bodies}, expected 0, or {FEWEST_BODIES} to {MOST_BODIES}")
    for name, _ in schema.unknown_keys(SlotTuning, tuning):
        raise TypeError(f"trial_policies() got an unexpected keyword argument {name!r}")
    try:
        return schema.parse(SlotTuning, tuning)
    except schema.Mismatch as mismatch:
        raise ValueError(str(mismatch)) from None


def _path(source: Source | None) -> Path | None:
    return None if source is None else Path(source)

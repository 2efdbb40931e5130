import contextlib
from pathlib import Path

import click

from duckboard import paths
from duckboard.cli.options import (
    PATH,
    config_option,
    json_option,
    policy_dir_option,
    stored_tuning_option,
    timeout_option,
)
from duckboard.cli.sources import sha256_option
from duckboard.cli.tuning import tuning_options
from duckboard.config.settings import SLOTS
from duckboard.slots.tuning import UNTUNED, SlotTuning


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="POLICY...")
@click.option(
    "--slot",
    type=click.Choice(SLOTS, case_sensitive=False),
    default="walk",
    show_default=True,
    help="What the policy is for.",
)
@click.option("--explain", is_flag=True, help="Look for the mistake in each policy that fails.")
@click.option("--against", metavar="REF", help="Also try this policy, and show the differences.")
@click.option("--model", type=PATH, metavar="FILE.xml", help="Your own MuJoCo robot, for the twin.")
@click.option("--html", type=PATH, metavar="FILE", help="Write a page, with the duck animated.")
@click.option("--seed", type=int, default=0, show_default=True, help="For the bodies and pushes.")
@timeout_option("Refuse a file that makes no progress for this long.")
@tuning_options
@sha256_option
@config_option
@policy_dir_option
@stored_tuning_option
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    sources: tuple[str, ...],
    slot: str,
    explain: bool,
    against: str | None,
    model: Path | None,
    html: Path | None,
    seed: int,
    timeout: int,
    tuning: SlotTuning,
    sha256: str | None,
    config_file: Path | None,
    policy_dir: Path | None,
    state_dir: Path,
    as_json: bool,
) -> None:
    """Say whether policies keep a simulated robot up, and follow its commands.

    Each POLICY is a file, a folder, a URL or a Hub name. Several are ranked in one table. Nothing
    moves. Exits 1 if one fails; a pass does not prove that it is safe on a robot.
    """
    from duckboard.cli import scorecards
    from duckboard.cli.trial_sources import Downloads
    from duckboard.config.layers import read_config
    from duckboard.model.errors import PolicyFault
    from duckboard.policy.gate import Gate
    from duckboard.slots.history import stored_tunings
    from duckboard.trial.batch import Batch, rank
    from duckboard.trial.entrants import Entrants
    from duckboard.trial.results import Judgement, Scorecard

    if html and html.exists() and html.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError(f"{html} exists, and is no .html: give another --html")
    if html and not html.parent.is_dir():
        raise click.UsageError(f"there is no folder {html.parent} for --html")
    config = read_config(config_file)
    with contextlib.ExitStack() as stack:
        downloads = Downloads(stack)
        gate = stack.enter_context(Gate(timeout))
        entrants = Entrants(gate, slot, config.settings, policy_dir, model)
        stored = stored_tunings(entrants.robot, state_dir)
        untuned, tuned = stored | {slot: UNTUNED}, stored | {slot: tuning}
        references = [entrants.lineup(downloads.one(against), untuned)] if against else []
        lineups, cards = [], []
        for path, fault in downloads.all(sources, sha256):
            try:
                if fault:
                    raise fault
                lineups.append(entrants.lineup(path, tuned))
            except PolicyFault as refusal:
                cards.append(Scorecard.refused(path, slot, refusal))
        progress = stack.enter_context(scorecards.progress())
        # Where a daemon runs, this is the robot, and its work comes first.
        batch = Batch(gate, progress, background=paths.SOCKET.exists())
        scored = batch.score([*lineups, *references], seed, film=html is not None)
        reference = scored.pop() if references else None
        for lineup, card in zip(lineups, scored, strict=True):
            cards.append(batch.explain(lineup, card) if explain else card)
    cards.sort(key=rank)
    ok = all(card.verdict is not Judgement.FAILED for card in cards)
    if as_json:
        scorecards.echo_document(cards, reference, downloads.name, ok=ok, seed=seed)
    else:
        scorecards.echo_cards(cards, reference, downloads.name, explained=explain)
    if html:
        scorecards.write_page(html, cards, reference, downloads.name)
    ctx.exit(0 if ok else 1)

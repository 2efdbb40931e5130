from pathlib import Path

import click

from duckboard.cli.options import (
    PATH,
    config_option,
    json_option,
    policy_dir_option,
    stored_tuning_option,
    timeout_option,
)
from duckboard.cli.output import echo, echo_json
from duckboard.cli.policy_options import download_progress, sha256_option, tuning_options
from duckboard.config.settings import SLOTS
from duckboard.slots.tuning import SlotTuning
from duckboard.trial import BODIES, FEWEST_BODIES, MOST_BODIES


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
@click.option(
    "--fail-if-worse",
    is_flag=True,
    help="Exit 1 also if one is clearly worse than REF, or REF does not pass.",
)
@click.option(
    "--robot", type=PATH, metavar="FILE.json", help="How one robot differs from the twin."
)
@click.option("--model", type=PATH, metavar="FILE.xml", help="Your own MuJoCo robot, for the twin.")
@click.option("--html", type=PATH, metavar="FILE", help="Write a page, with the duck animated.")
@click.option(
    "--bodies",
    type=click.IntRange(0, MOST_BODIES),
    default=BODIES,
    show_default=True,
    help="Varied bodies to score on. More tell closer policies apart; 0 gives a quick verdict.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Chooses the varied bodies.")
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
    fail_if_worse: bool,
    robot: Path | None,
    model: Path | None,
    html: Path | None,
    bodies: int,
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
    from duckboard.cli.trial import scorecards
    from duckboard.trial.api import trial_policies

    if 0 < bodies < FEWEST_BODIES:
        raise click.UsageError(
            f"an interval needs {FEWEST_BODIES} bodies: give more, or --bodies 0"
        )
    if fail_if_worse and not against:
        raise click.UsageError("--fail-if-worse needs --against, the policy to compare with")
    if html and html.exists() and html.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError(f"{html} exists, and is no .html: give another --html")
    if html and not html.parent.is_dir():
        raise click.UsageError(f"there is no folder {html.parent} for --html")
    with scorecards.progress() as show_progress:
        result = trial_policies(
            sources,
            slot=slot,
            against=against,
            explain=explain,
            robot=robot,
            model=model,
            bodies=bodies,
            seed=seed,
            config=config_file,
            policy_dir=policy_dir,
            state_dir=state_dir,
            sha256=sha256,
            timeout_s=timeout,
            film=html is not None,
            show_progress=show_progress,
            show_download=download_progress(),
            **tuning.given,
        )
    # Beside a reference that did not pass, nothing could be found worse.
    comparable = result.against is not None and result.against.verdict == "passed"
    ok = result.ok and (not fail_if_worse or (comparable and not result.worse))
    if as_json:
        echo_json(result.to_json() | {"ok": ok})
    else:
        scorecards.echo_result(result, explained=explain)
    if html:
        from duckboard.trial.page import render_page

        html.write_text(render_page(result), encoding="utf-8", errors="replace")
        echo(f"wrote {html}", err=True)
    ctx.exit(0 if ok else 1)

import shutil
import tempfile
from pathlib import Path

import click
from msgspec import structs

from duckboard.cli.options import PATH, json_option
from duckboard.cli.output import echo, echo_json

_POSITIVE = click.IntRange(1)


@click.command()
@click.argument("policies", nargs=-1, required=True, type=PATH)
@click.option("--count", type=_POSITIVE, default=10_000, show_default=True)
@click.option("--seed", default=0, show_default=True, help="The number of the first mutant.")
@click.option(
    "--agent-every",
    type=_POSITIVE,
    default=10,
    show_default=True,
    help="One mutant in this many is also loaded by a running agent.",
)
@json_option
def command(
    policies: tuple[Path, ...], count: int, seed: int, agent_every: int, as_json: bool
) -> None:
    """Put damaged copies of POLICIES through the gate. Exits 1 if one gets no clear verdict."""
    from tools.fuzz.mutants import Original
    from tools.fuzz.verdicts import judge_mutants

    originals = [Original.read(path) for path in sorted(policies)]
    folder = Path(tempfile.mkdtemp(prefix="mutants"))
    tally = judge_mutants(originals, range(seed, seed + count), agent_every, folder)
    if as_json:
        echo_json({"ok": not tally.failure, **structs.asdict(tally)})
    else:
        for title in ("damage", "verdicts", "agent"):
            counts = getattr(tally, title).most_common()
            echo(f"{title}: {', '.join(f'{name} {number:,}' for name, number in counts)}")
        echo(f"FAILS on {tally.failure}" if tally.failure else "each got a clear verdict")
    if tally.failure:
        raise SystemExit(1)
    shutil.rmtree(folder)

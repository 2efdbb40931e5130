from pathlib import Path

import click
from msgspec.structs import asdict

from duckboard.cli.options import PATH, json_option
from duckboard.cli.output import echo, echo_json
from tools.fuzz.campaign import fuzz
from tools.fuzz.targets import PARSERS
from tools.host.programs import progress

_POSITIVE = click.IntRange(1, 2**31 - 1)


@click.command()
@click.argument("parsers", nargs=-1, type=click.Choice(PARSERS, case_sensitive=False))
@click.option("--seconds", type=_POSITIVE, default=600, show_default=True, help="For each parser.")
@click.option("--runs", type=_POSITIVE, help="Stop sooner, after this many inputs.")
@click.option("--seed", type=_POSITIVE, default=1, show_default=True)
@click.option(
    "--out",
    type=PATH,
    default="build/fuzz",
    show_default=True,
    help="Keeps each parser's corpus, log and findings.",
)
@json_option
def command(
    parsers: tuple[str, ...], seconds: int, runs: int | None, seed: int, out: Path, as_json: bool
) -> None:
    """Fuzz these parsers, or all, with atheris. Exits 1 on a finding."""
    results = []
    for parser in parsers or PARSERS:
        progress(f"fuzzing {parser}")
        results.append(result := fuzz(parser, out.resolve() / parser, seconds, seed, runs))
        if not as_json:
            end = f"FAILS on {result.finding}: see {result.log}" if result.finding else "clean"
            counts = f"{result.executions:,} inputs, {result.cpu_s} CPU s, {result.edges} edges"
            echo(f"{parser}: {counts}, {end}")
    clean = not any(result.finding for result in results)
    if as_json:
        echo_json({"ok": clean, "parsers": list(map(asdict, results))})
    raise SystemExit(0 if clean else 1)

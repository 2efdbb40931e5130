"""Prints what `trial` found: one table, then what each policy needs said."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click

from duckboard.cli.output import echo, echo_fault, echo_json
from duckboard.text import printable
from duckboard.trial.batch import ShowProgress
from duckboard.trial.document import card_json, differences, scores
from duckboard.trial.results import Judgement, Scorecard

Name = Callable[[Path], str]
_QUIET_S = 2.0
_LOGGED_EVERY_S = 10.0
# Each score's heading, unit and decimals.
_COLUMNS = {
    "falls": ("falls", "calm", 0),
    "varied_falls": ("falls", "varied", 0),
    "forward": ("forward", "m/s", 2),
    "back": ("back", "m/s", 2),
    "left": ("left", "m/s", 2),
    "right": ("right", "m/s", 2),
    "turn_left": ("turn l", "rad/s", 2),
    "turn_right": ("turn r", "rad/s", 2),
    "largest_push": ("push", "m/s", 1),
    "effort": ("effort", "N m", 3),
    "roughness": ("rough", "rad", 3),
}


@contextlib.contextmanager
def progress() -> Iterator[ShowProgress]:
    """On stderr, once a run turns out long: one line on a terminal, and a few in a log."""
    terminal, due, width = sys.stderr.isatty(), time.monotonic() + _QUIET_S, 0

    def show(doing: str, fraction: float) -> None:
        nonlocal due, width
        if time.monotonic() < due:
            return
        line = printable(f"{doing}: {fraction:.0%}")
        if terminal:
            click.echo(f"\r{line:<{width}}", nl=False, err=True)
            width = len(line)
        else:
            echo(line, err=True)
            due = time.monotonic() + _LOGGED_EVERY_S

    try:
        yield show
    finally:
        if width:
            click.echo(f"\r{'':<{width}}\r", nl=False, err=True)


def echo_document(
    cards: Sequence[Scorecard], reference: Scorecard | None, name: Name, *, ok: bool, seed: int
) -> None:
    policies = [
        {
            **card_json(card, name(card.path)),
            "rank": rank,
            "difference": differences(card, reference) if reference else None,
        }
        for rank, card in enumerate(cards, 1)
    ]
    against = card_json(reference, name(reference.path)) if reference else None
    echo_json({"ok": ok, "seed": seed, "policies": policies, "against": against})


def echo_cards(
    cards: Sequence[Scorecard], reference: Scorecard | None, name: Name, *, explained: bool
) -> None:
    if any(card.calm for card in cards):
        _echo_table(cards, reference, name)
        echo()
    for card in cards:
        _echo_findings(card, name(card.path))
    if not explained and any(card.verdict is Judgement.FAILED and not card.error for card in cards):
        echo("Add --explain to look for the mistake.")
    if any(card.verdict is Judgement.PASSED for card in cards):
        echo("These figures are from a simulation. Keep a hand near the robot at the first try.")


def write_page(
    file: Path, cards: Sequence[Scorecard], reference: Scorecard | None, name: Name
) -> None:
    from duckboard.trial.page import render_page

    def named(card: Scorecard) -> Scorecard:
        return replace(card, path=Path(name(card.path)))

    page = render_page([named(card) for card in cards], reference and named(reference))
    file.write_text(page, encoding="utf-8", errors="replace")
    echo(f"wrote {file}", err=True)


def _echo_table(cards: Sequence[Scorecard], reference: Scorecard | None, name: Name) -> None:
    shown = [*cards, *filter(None, [reference])]
    asked: dict[str, float | None] = {
        run.scenario.replace(" ", "_"): run.asked[run.axis]
        for card in shown
        for run in card.calm
        if run.axis is not None
    }
    scored = {key for card in shown for key, value in scores(card).items() if value is not None}
    keys = [key for key in _COLUMNS if key in scored or key in asked]

    def cells(values: dict[str, float | None], sign: str = "", blank: str = "-") -> list[str]:
        return [
            blank if (value := values.get(key)) is None else f"{value:{sign}z.{_COLUMNS[key][2]}f}"
            for key in keys
        ]

    rows = [[*(_COLUMNS[key][0] for key in keys), "verdict", "policy"]]
    rows.append([*(_COLUMNS[key][1] for key in keys), "", ""])
    if asked:
        rows.append([*cells(asked, blank=""), "", "(asked)"])
    if reference:
        rows.append([*cells(scores(reference)), reference.verdict, f"{name(reference.path)} (REF)"])
    for card in cards:
        rows.append([*cells(scores(card)), card.verdict, name(card.path)])
        if reference:
            rows.append([*cells(differences(card, reference), "+"), "", "(difference from REF)"])
    *widths, verdict_width, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    for *numbers, verdict, policy in rows:
        figures = " ".join(f"{n:>{width}}" for n, width in zip(numbers, widths, strict=True))
        echo(f"{figures}  {verdict:<{verdict_width}}  {policy}".rstrip())


def _echo_findings(card: Scorecard, name: str) -> None:
    if card.error:
        echo_fault(
            card.error, label="failed" if str(card.error.path) == name else f"failed: {name}"
        )
        return
    echo(f"{card.verdict}: {name}")
    # A policy that cannot stand falls in the same way in every scenario.
    for reason in card.reasons[:3]:
        echo(f"  reason:   {reason}")
    if more := len(card.reasons[3:]):
        echo(f"            and {more} more")
    for warning in card.warnings:
        echo(f"  warning:  {warning}")
    for rank, cause in enumerate(card.causes):
        echo(f"  {'or:' if rank else 'cause:':<9} {cause.message}")
        if not rank:
            echo(f"  fix:      {cause.fix}")

"""Prints what `trial` found: a row for each policy, then what needs saying."""

import contextlib
import sys
import time
from collections.abc import Iterator, Sequence

import click

from duckboard.cli.output import echo, echo_fault, echo_folded, echo_warning
from duckboard.model.declarations import Contradiction
from duckboard.text import printable
from duckboard.trial.batch import ShowProgress
from duckboard.trial.outcome import TrialResult, TriedPolicy
from duckboard.trial.results import Judgement
from duckboard.trial.scores import HEADLINES, SCORES

_QUIET_S = 2.0
_LOGGED_EVERY_S = 10.0
_TOLD_IN_FULL = 3
"""Past this many policies, each gets only its row."""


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


def echo_result(result: TrialResult, *, explained: bool) -> None:
    policies = result.policies
    if len(policies) > 1:
        _echo_ranks(result)
        echo()
    elif any(each.card.usual for each in policies):
        _echo_scores(result, policies[0])
        echo()
    if (reference := result.against) and reference.verdict is not Judgement.PASSED:
        echo_folded("REF did not pass, so it is no measure: ", f"{reference.path}: {reference.why}")
    if len(policies) <= _TOLD_IN_FULL:
        for policy in policies:
            _echo_findings(policy)
    else:
        _echo_in_brief(policies)
    if not explained and any(e.verdict is Judgement.FAILED and not e.card.error for e in policies):
        echo("Add --explain to look for the mistake.")
    if any(each.card.usual for each in policies):
        echo()
        for line in result.describe_setup():
            echo(line)
        echo("These figures are from a simulation. Keep a hand near the robot at the first try.")


def _echo_scores(result: TrialResult, policy: TriedPolicy) -> None:
    """One policy has room for every score, with its 95 % interval."""
    against = result.against
    rows = [["", "", "policy", "REF", "difference from REF"]] if against else []
    for key, score in SCORES.items():
        if policy.scores[key] or (against and against.scores[key]):
            row = [score.name, score.unit, score.text(policy.scores[key])]
            if against:
                apart = result.difference(policy, key)
                row.append(score.text(against.scores[key]))
                row.append("-" if apart is None else f"{apart:+z.{score.decimals}f}")
            rows.append(row)
    if policy.gets_up:
        rows.append(["gets up", "", *(each.gets_up for each in filter(None, (policy, against)))])
    _echo_table(rows)


def _echo_ranks(result: TrialResult) -> None:
    shown, keys = result.rows, result.headlines
    versus = ["to REF"] if result.against else []
    rows = [
        ["rank", "verdict", *versus, *(HEADLINES[key] for key in keys), "policy", "decided by"],
        ["", "", *("" for _ in versus), *(SCORES[key].unit for key in keys)],
    ]
    for each in shown:
        figures = (SCORES[key].text(each.scores[key]) for key in keys)
        compared = (each.versus or "" for _ in versus)
        told_below = each.card.reasons and len(result.policies) <= _TOLD_IN_FULL
        why = "see below" if told_below else each.why
        rows.append([str(each.rank or "REF"), each.verdict, *compared, *figures, each.path, why])
    _echo_table(rows)


def _echo_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(len(row[n]) for row in cells if row[n:]) for n in range(max(map(len, cells)))]
    for row in cells:
        echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _echo_findings(policy: TriedPolicy) -> None:
    card, name = policy.card, policy.path
    if card.error:
        echo_fault(
            card.error, label="failed" if str(card.error.path) == name else f"failed: {name}"
        )
        return
    echo(f"{card.verdict}: {name}")
    if policy.versus:
        echo(f"  to REF:   {policy.comparison}")
    # A policy that cannot stand falls in the same way in every scenario.
    for reason in card.reasons[:3]:
        echo_folded("  reason:   ", reason)
    if more := len(card.reasons[3:]):
        echo(f"            and {more} more")
    told = {cause.message for cause in card.causes}
    for warning in card.warnings:
        if not (isinstance(warning, Contradiction) and warning.message in told):
            echo_folded("  warning:  ", warning)
    _echo_causes(policy)


def _echo_causes(policy: TriedPolicy) -> None:
    for rank, cause in enumerate(policy.card.causes):
        echo_folded(f"  {'or:' if rank else 'cause:':<10}", cause.message)
        if not rank:
            echo_folded("  fix:      ", cause.fix)


def _echo_in_brief(policies: Sequence[TriedPolicy]) -> None:
    """Checkpoints of one run share their warnings, so each kind is said once."""
    kinds: dict[str, dict[str, str]] = {}
    for policy in policies:
        for warning in policy.card.warnings if policy.verdict is Judgement.PASSED else ():
            kinds.setdefault(warning.code, {}).setdefault(policy.path, warning.text)
    for (path, text), *others in map(dict.items, kinds.values()):
        echo_warning(f"{path}: {text}")
        if others:
            names = ", ".join(name for name, _ in others[:_TOLD_IN_FULL])
            more = len(others[_TOLD_IN_FULL:])
            echo(f"  likewise {names}" + (f" and {more} more" if more else ""))
    for policy in policies:
        if policy.card.error:
            _echo_findings(policy)
        elif policy.card.causes:
            echo(f"{policy.verdict}: {policy.path}")
            _echo_causes(policy)

"""Prints what `fit` found: the answer first, and the figures last."""

from collections.abc import Iterator, Sequence

from duckboard.bodies.twin.figures import JOINTS
from duckboard.cli.output import echo, echo_folded
from duckboard.fit.changes import Comparison
from duckboard.fit.outcome import FitResult
from duckboard.fit.ranges import Range
from duckboard.fit.result import Estimate, Fit, to_uncertainty
from duckboard.recording.origin import REAL_BODY

_COLUMN = 17


def echo_result(result: FitResult) -> None:
    fit = result.fit
    if result.verdict == "sound":
        echo("No fault found.")
    elif result.verdict == "cannot_tell" and fit.conclusive:
        echo("Cannot tell for all of this robot. The rest shows no fault.")
    elif result.verdict == "cannot_tell":
        echo("Cannot tell whether this robot is sound.")
    for each in fit.findings:
        echo_folded("finding: ", f"{each.message} [{each.id}]")
        echo_folded("  evidence: ", each.evidence)
        echo_folded("  repair:   ", each.repair)
    for doubt in fit.doubts:
        echo_folded("cannot tell: ", doubt.message)
        echo_folded("  record:   ", doubt.record)
    if result.fall:
        echo_folded("the fall: ", result.fall.message)
    for line in _details(result):
        echo(line)
    if result.stored or result.notes:
        echo()
    if result.stored:
        echo(f"Stored on the robot, as {result.stored.as_posix()}.")
    for note in result.notes:
        echo_folded("note: ", note)


def _details(result: FitResult) -> Iterator[str]:
    fit, names = result.fit, ", ".join(result.recordings)
    simulated = ", of a simulated body" if result.body not in (REAL_BODY, "") else ""
    yield ""
    yield f"{fit.walked_s:.0f} s of walking in {names} ({result.recorded_at} UTC{simulated})"
    if result.fall and result.fall.recording not in result.recordings:
        yield f"The fall is in {result.fall.recording}"
    if fit.error_before_mrad is not None and fit.error_after_mrad is not None:
        yield (
            f"Joint error on ticks left out of the fit: {fit.error_before_mrad:.1f} mrad on the "
            f"usual twin, {fit.error_after_mrad:.1f} on the fitted one"
        )
    if result.since_early:
        yield from ("", *_changes(result.since_early))
    if result.outside_training is not None:
        yield from ("", *_ranges(result.outside_training))
    if fit.estimates:
        yield from ("", *_figures(fit))


def _changes(comparison: Comparison) -> Iterator[str]:
    since = f"Since its early walk of {comparison.early_at}"
    if comparison.changes is None:
        yield f"{since}: cannot tell what has changed, since one of the two fits is poor"
    else:
        yield f"{since}:" if comparison.changes else f"{since}, no figure has clearly changed."
    for each in comparison.changes or ():
        early, latest = (
            to_uncertainty(value, each.uncertainty) for value in (each.early, each.latest)
        )
        yield f"  {' '.join(filter(None, (each.joint, each.figure)))}: {early} -> {latest}"
    yield from (f"  found then: {each.message}" for each in comparison.early_findings)


def _ranges(ranges: Sequence[Range]) -> Iterator[str]:
    yield (
        "Outside training's ranges:"
        if ranges
        else "No figure is clearly outside training's ranges."
    )
    for each in ranges:
        values = [" ".join(filter(None, (one.joint, _estimate(one)))) for one in each.outside]
        told = ", ".join(values) if len(values) <= 3 else f"{len(values)} joints"
        trained, covering = _span(each.trained), _span(each.covering)
        yield f"  {each.figure}: {told}; training has {trained}, and {covering} covers this robot"


def _figures(fit: Fit) -> Iterator[str]:
    yield "Figures, ± one standard deviation:"
    for each in fit.estimates:
        if not each.joint:
            yield f"  {each.figure:<{_COLUMN}} {_estimate(each)}"
    cells = {(each.joint, each.figure): _estimate(each) for each in fit.estimates if each.joint}
    columns = list(dict.fromkeys(figure for _, figure in cells))
    rows = [[joint, *(cells.get((joint, name), "") for name in columns)] for joint in JOINTS]
    table = [["", *columns], *(row for row in rows if any(row[1:]))] if cells else []
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for joint, *row in table:
        yield f"  {joint:<{widths[0]}}  " + "  ".join(map(str.rjust, row, widths[1:]))


def _estimate(each: Estimate) -> str:
    return "±".join(
        to_uncertainty(value, each.uncertainty) for value in (each.value, each.uncertainty)
    )


def _span(span: tuple[float, float]) -> str:
    return " to ".join(dict.fromkeys(f"{each:.3g}" for each in span))

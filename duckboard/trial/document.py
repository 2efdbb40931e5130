"""A scorecard as plain numbers, and as `--json` gives it."""

from dataclasses import asdict

from msgspec import structs

from duckboard.trial.results import Run, Scorecard

Scores = dict[str, float | None]
_DECIMALS = 4


def scores(card: Scorecard) -> Scores:
    """The speed reached goes by its scenario's name. None is a score that it did not get to."""
    found: Scores = {
        "falls": card.falls if card.calm else None,
        "varied_falls": card.varied_falls if card.varied else None,
        "tracking": card.tracking,
        "largest_push": card.largest_push,
        "effort": card.effort,
        "roughness": card.roughness,
    }
    for run in card.calm:
        if run.axis is not None:
            found[run.scenario.replace(" ", "_")] = run.reached[run.axis] if run.reached else None
    return {key: value and round(value, _DECIMALS) for key, value in found.items()}


def differences(card: Scorecard, reference: Scorecard) -> Scores:
    theirs = scores(reference)
    return {
        key: None
        if ours is None or (other := theirs.get(key)) is None
        else round(ours - other, _DECIMALS)
        for key, ours in scores(card).items()
    }


def card_json(card: Scorecard, name: str) -> dict[str, object]:
    return {
        "path": name,
        "digest": card.digest,
        "slot": card.slot,
        "verdict": card.verdict.value,
        "reasons": [structs.asdict(reason) for reason in card.reasons],
        "warnings": [warning.text for warning in card.warnings],
        "warning_codes": [warning.code for warning in card.warnings],
        "scores": scores(card),
        "causes": [asdict(cause) for cause in card.causes],
        "runs": [_run_json(run) for run in (*card.calm, *card.varied)],
        "error": card.error.to_json() if card.error else None,
    }


def _run_json(run: Run) -> dict[str, object]:
    return {
        "scenario": run.scenario,
        "body": run.body,
        "seconds": run.seconds,
        "mishap": structs.asdict(run.mishap) if run.mishap else None,
        "asked": run.asked,
        "reached": run.reached and [round(speed, _DECIMALS) for speed in run.reached],
    }

"""The tables that end an update and a survey, as lists of lines."""

import hashlib
from collections import Counter

_WILL_WALK = {True: "yes", False: "NO", None: "unknown"}
_COMPARED = ("release", "policy set", "policies", "findings")
_CONDITION = ("battery", "heat", "falls", "self-test")


def outcome_table(outcomes):
    rows = [(name, outcome["state"], outcome["detail"]) for name, outcome in outcomes.items()]
    return _table([("robot", "outcome", ""), *rows])


def reports(results):
    """Each robot's `doctor --json`, or why there is none."""
    return {name: _report(result) for name, result in results.items()}


def survey_table(results):
    every = reports(results)
    examined = {name: report for name, report in every.items() if "findings" in report}
    cells = {name: _cells(report) for name, report in examined.items()}
    usual = {column: _usual([row[column] for row in cells.values()]) for column in _COMPARED}
    rows, notes = [("robot", "walks", *_CONDITION, *_COMPARED)], []
    for name, report in every.items():
        if name not in examined:
            rows.append((name, report["state"], *[""] * len(_CONDITION + _COMPARED)))
            notes.append(f"{name}: {report['reason']}")
            continue
        marked = [
            cells[name][c] + ("*" if cells[name][c] not in usual[c] else "") for c in _COMPARED
        ]
        rows.append((name, _WILL_WALK[report["will_walk"]], *_condition(report), *marked))
        notes += [f"{name}: {note}" for note in _odd_slots(report, examined.values())]
        notes += [f"{name}: {each['id']}: {each['message']}" for each in _faults(report)]
    legend = "* differs from the most common value"
    return [*_table(rows), "", legend, *map(_printable, notes)]


def _report(result):
    if "findings" in result.get("document", {}):
        return result["document"]
    state = "unreachable" if result.get("offline") else "no report"
    return {"state": state, "reason": result.get("msg", "")}


def _cells(report):
    digests = repr(sorted(_digests(report).items())).encode()
    return {
        "release": report["release"] or "-",
        "policy set": report["policy_set"] or "stock",
        "policies": hashlib.sha256(digests).hexdigest()[:8] if _digests(report) else "-",
        "findings": ",".join(sorted({each["id"] for each in _faults(report)})) or "-",
    }


def _condition(report):
    """A dash is what the robot does not know: it has no daemon, no record, or an older release."""
    percent = _at(report, "health", "battery", "percent")
    hottest = _at(report, "health", "motors", "max_c")
    falls = _at(report, "vetbook", "life", "falls")
    return (
        "-" if percent is None else f"{percent:.0f} %",
        "-" if hottest is None else f"{hottest:.0f} C",
        "-" if falls is None else falls,
        {True: "passed", False: "FAILED", None: "-"}[_at(report, "selftest", "ok")],
    )


def _at(value, *keys):
    for key in keys:
        value = (value or {}).get(key)
    return value


def _digests(report):
    """What runs, where a daemon says so; otherwise what would."""
    return {
        str(slot["slot"]): str(digest)
        for slot in report["slots"]
        if (digest := slot["running_digest"] or slot["digest"])
    }


def _faults(report):
    return [finding for finding in report["findings"] if finding["severity"] != "note"]


def _usual(values):
    """The most common value, in a list. A tie has none, so that no robot passes for the norm."""
    ranked = Counter(values).most_common(2)
    return [] if len(ranked) == 2 and ranked[0][1] == ranked[1][1] else [v for v, _ in ranked[:1]]


def _odd_slots(report, every_report):
    ours, fleet = _digests(report), [_digests(each) for each in every_report]
    for slot in sorted({slot for digests in fleet for slot in digests}):
        digest = ours.get(slot, "empty")
        usual = _usual([digests.get(slot, "empty") for digests in fleet])
        if digest not in usual:
            yield f"{slot} is {digest[:12]}" + "".join(f", most have {u[:12]}" for u in usual)


def _table(rows):
    rows = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _printable(text):
    return "".join(char if char.isprintable() else " " for char in str(text))


class FilterModule:
    def filters(self):
        return {
            "duckboard_outcome_table": outcome_table,
            "duckboard_reports": reports,
            "duckboard_survey_table": survey_table,
        }

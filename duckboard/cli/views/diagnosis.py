"""`doctor`'s screen: the verdict, a line for each check, then the findings."""

import json
import textwrap
from collections.abc import Iterator

from duckboard.doctor.catalog import FAILED, NOTE
from duckboard.doctor.diagnosis import Diagnosis
from duckboard.doctor.findings import Finding
from duckboard.protocol.jsonrpc import Json
from duckboard.text import printable, said_once, short_store_paths

_SUMMARY_COLUMN = 22
_SHORT_DIGEST = 8


def render(diagnosis: Diagnosis, width: int = 80, verbose: bool = False) -> list[str]:
    """The verdict and the commands are never wrapped, so that they can be cut and pasted."""
    lines = [printable(short_store_paths(diagnosis.verdict)), ""]
    for name, result in diagnosis.results.items():
        if result.quiet and not verbose:
            continue
        status = result.status.upper() if result.status == FAILED else result.status
        lines += _wrap(f"{status:<9}{name}".ljust(_SUMMARY_COLUMN), result.summary, width)
        for detail in _details(name, diagnosis.facts, verbose):
            lines += _wrap(" " * _SUMMARY_COLUMN, detail, width)
    for finding in diagnosis.findings:
        lines += ["", *_finding(finding, width, verbose)]
    if diagnosis.strict:
        lines += ["", "PASS" if diagnosis.ok else "FAIL"]
    return lines


def _details(check: str, facts: Json, verbose: bool) -> Iterator[str]:
    slots = [slot for slot in facts["slots"] if slot["digest"]] if check == "policies" else []
    if not verbose:
        if slots:
            yield " ".join(f"{slot['slot']}={slot['digest'][:_SHORT_DIGEST]}" for slot in slots)
        return
    for slot in slots:
        yield f"{slot['slot']}: {slot['path']} ({slot['origin']}) {slot['digest']}"
    for entry in facts["config"] if check == "config" else ():
        yield f"{entry['key']} = {json.dumps(entry['value'], default=str)} ({entry['source']})"
        if "not_acted_on" in entry:
            yield f"  read, and not acted on: {entry['not_acted_on']}"
    if check == "robot" and "pickup_detector" in (facts["agent"] or {}):
        detector = facts["agent"]["pickup_detector"]
        yield f"pick-up detector: {detector or 'none, so it does not pause when it is picked up'}"
    for servo in facts["servos"] if check == "servos" else ():
        troubles = ", ".join([*servo["wrong_settings"], *servo["hardware_errors"]]) or "ok"
        yield f"{servo['id']} {servo['joint']:<15} firmware {servo['firmware']}, {troubles}"


def _finding(finding: Finding, width: int, verbose: bool) -> Iterator[str]:
    severity = finding.severity.upper() if finding.severity is FAILED else finding.severity
    message, details = said_once(finding.message, finding.expected, finding.found)
    if finding.severity is NOTE and not verbose:
        message, details = short_store_paths(finding.message), {}
    yield from _wrap("", f"{severity} [{finding.id}] {message}", width, "  ")
    for name, detail in details.items():
        yield from _wrap(f"  {name + ':':<10}", detail, width)
    for each in finding.consequences:
        # A consequence may go on to quote its cause, which stands just above.
        quotes = f": {finding.message}" in each.message
        effect = each.message.partition(": ")[0] if quotes else short_store_paths(each.message)
        yield from _wrap("  so:       ", f"{effect} [{each.id}]", width)
    yield from _wrap("  fix:      ", finding.fix, width)
    if finding.command:
        yield f"  run:      {printable(finding.command)}"


def _wrap(label: str, text: str, width: int, indent: str | None = None) -> list[str]:
    return textwrap.wrap(
        printable(text) or "-",
        width,
        initial_indent=label,
        subsequent_indent=indent or " " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )

"""The vet book: its totals, and a book that is damaged or was set aside."""

import contextlib

from duckboard.client.robot import Robot
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Result, finding, from_fault, no_permission
from duckboard.errors import Fault
from duckboard.protocol.vetbook import Vetbook
from duckboard.recording.vetbook import book_file, book_path

_TIMEOUT_S = 2


def check(evidence: Evidence) -> Result:
    file = book_file(evidence.root.locate(book_path(evidence.state_dir)))
    findings, saved = [], None
    try:
        saved = file.read()
    except Fault as fault:
        unusable = from_fault("vetbook.damaged", fault)
        findings.append(no_permission(file.path) if fault.denied else unusable)
    unread = bool(findings)
    if aside := file.kept_aside():
        findings.append(
            finding(
                "vetbook.damaged",
                f"a damaged vet book was kept aside as {aside[-1]}",
                expected="one book for the robot's whole life",
                found="a new book, opened in its place",
                fix="copy what you need out of the old one, then delete it",
            )
        )
    book = _daemons(evidence) or Vetbook.read(saved)
    if not book:
        return Result("cannot be read" if unread else "none yet", findings)
    life = book.life
    summary = f"{life.powered_s / 3600:,.1f} h on, {life.distance_m:,.0f} m, {life.falls:,} falls"
    if stops := [event for event in book.events if event.kind == "stop"]:
        summary += f"; last stop {stops[-1].date}: {stops[-1].text}"
    return Result(summary, findings, facts={"vetbook": book.to_json()})


def _daemons(evidence: Evidence) -> Vetbook | None:
    """The file is up to a minute behind."""
    if evidence.socket and evidence.daemon.agent:
        with contextlib.suppress(Fault), Robot(evidence.socket, timeout_s=_TIMEOUT_S) as robot:
            return robot.call(Vetbook, "robot.vetbook")
    return None

"""`vetbook`: where the book comes from, and its screen."""

import math
from collections.abc import Iterator
from pathlib import Path

from duckboard.cli.options import Connect
from duckboard.cli.output import echo, echo_warning
from duckboard.files import MissingFile
from duckboard.protocol.vetbook import Motor, Vetbook, date
from duckboard.recording import vetbook

_EVENTS_SHOWN = 20


def from_daemon(connect: Connect, note: str | None) -> Vetbook:
    with connect() as robot:
        if note and (remark := robot.ask("robot.vetbookNote", text=note).reason):
            echo(f"note: {remark}", err=True)
        return robot.call(Vetbook, "robot.vetbook")


def from_file(path: Path, note: str | None) -> Vetbook:
    if note and (damage := vetbook.update_book(path, lambda b: vetbook.add_event(b, "note", note))):
        echo_warning(damage, err=True)
    if (book := vetbook.book_file(path).read()) is None:
        raise MissingFile(
            "there is no vet book yet",
            expected="a book, which a daemon opens at its first start",
            found="nothing at this path",
            fix="start the agent, or open one with --note; for another agent, give its --socket",
            path=path,
        )
    return Vetbook.read(book)


def render(book: Vetbook) -> Iterator[str]:
    life = book.life
    yield f"opened    {date(book.opened)}, by a clock that may be wrong; {life.boots:,} boots"
    yield (
        f"hours     {life.powered_s / 3600:,.2f} on, {life.torqued_s / 3600:,.2f} with torque, "
        f"{life.walking_s / 3600:,.2f} walking"
    )
    yield f"distance  {life.distance_m:,.1f} m"
    yield f"falls     {life.falls:,}; picked up {life.pickups:,}; lost reads {life.bus_drops:,}"
    yield ""
    yield "id joint            hours    turns     Ah  hottest  hot min  replaced  trips"
    yield from map(_motor, book.motors)
    yield ""
    if (earlier := len(book.events) - _EVENTS_SHOWN) > 0:
        yield f"{earlier} earlier events are in --json"
    for event in book.events[-_EVENTS_SHOWN:]:
        yield f"{event.date}  {event.kind:<11} {event.text}"


def _motor(motor: Motor) -> str:
    wear = motor.wear
    trips = ", ".join(f"{name} {count}" for name, count in wear.trips.items() if count)
    hottest = f"{wear.hottest_c:.0f} °C" if wear.hottest_c else "-"
    return (
        f"{motor.id:>2} {motor.joint:<15}{wear.torqued_s / 3600:>7.2f}"
        f"{wear.travel_rad / math.tau:>9.1f}{wear.charge_as / 3600:>7.2f}{hottest:>9}"
        f"{wear.hot_s / 60:>9.1f}{len(motor.retired):>10}  {trips or '-'}"
    )

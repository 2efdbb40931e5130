"""The vet book: robotd's record of one robot's life, in robotd's own file and format.

It stays plain JSON in memory, so that fields which this release does not know are written back.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

from duckboard import paths, robot
from duckboard.errors import Fault
from duckboard.files import MIB, make_folder
from duckboard.schema import Mismatch
from duckboard.state_file import StateFile

Book = dict[str, Any]
# robotd takes any word for a kind.
EventKind = Literal["opened", "update", "note", "swap", "stop", "selftest", "calibration"]
ROBOTS_BOOK = paths.STATE_DIR.parent / "vetbook.json"
MAX_EVENTS = 300
_MAX_STOPS = 100  # so that a bad week does not push out the notes and the repairs
MAX_NOTE_CHARS = 1000
MAX_NAMES = 1000  # in each of the maps that other daemons add to
HOT_C = 60
_LARGEST = 2**63

# Each known field at its start. robotd refuses a book with a fraction where these have an integer.
_WEAR = {
    **dict.fromkeys(("torqued_s", "travel_rad", "charge_as", "hottest_c", "hot_s"), 0.0),
    "trips": dict.fromkeys(("overheat", "encoder", "shock", "overload"), 0),
}
_RETIRED = {"installed": 0, "removed": 0, "wear": _WEAR}
_MOTOR = {"id": 0, "joint": "", "installed": 0, "wear": _WEAR, "retired": [_RETIRED]}
_LIFE = {
    **dict.fromkeys(("powered_s", "torqued_s", "walking_s", "standing_s", "sitting_s"), 0.0),
    **dict.fromkeys(("in_hands_s", "fallen_s", "distance_m", "turned_rad"), 0.0),
    **dict.fromkeys(("boots", "starts", "updates", "falls", "pickups", "ground_picks"), 0),
    **dict.fromkeys(("sit_downs", "stand_ups", "bus_drops", "missed_ticks"), 0),
    **dict.fromkeys(("hottest_motor_c", "lowest_volts", "highest_volts"), 0.0),
    **{name: {} for name in ("skills", "tallies", "highs", "lows")},
}
_BOOK = {
    "schema": 1,
    "opened": 0,
    "life": _LIFE,
    "motors": [_MOTOR],
    "events": [{"at": 0, "kind": "", "text": ""}],
    "last_boot_id": "",
    "last_version": "",
    "last_volts": 0.0,
}


class BadNote(Fault):
    code = "vetbook.bad_note"


def book_path(state_dir: Path) -> Path:
    """The robot's own book goes with the robot's own state folder, and with no other."""
    if os.path.realpath(state_dir) == os.path.realpath(paths.STATE_DIR):
        return ROBOTS_BOOK
    return state_dir / ROBOTS_BOOK.name


def book_to_keep(state_dir: Path, real_servos: bool) -> Path | None:
    """None where it would be the robot's own: a simulation must not age the robot it runs on."""
    path = book_path(state_dir)
    is_robots = os.path.realpath(path) == os.path.realpath(ROBOTS_BOOK)
    return path if not is_robots or (real_servos and state_dir == paths.STATE_DIR) else None


def book_file(path: Path) -> StateFile[Book]:
    return StateFile(path, _complete, version_key="schema", limit=8 * MIB, unversioned=1)


def new_book() -> Book:
    book = _complete({"opened": int(time.time())})
    add_event(book, "opened", "the vet book was opened")
    return book


def update_book(path: Path, change: Callable[[Book], None]) -> Fault | None:
    """Read, change and write under a lock. Returns the fault of a book that it set aside."""
    file = book_file(path)
    with _locked(path.parent):
        found = file.recover()
        if found.fault and not found.writable:
            raise found.fault
        book = found.value or new_book()
        if found.fault:
            add_event(book, "note", f"the book before this one {found.fault.message}")
        change(book)
        file.write(book)
    return found.fault


def add_event(book: Book, kind: EventKind, text: str) -> None:
    # A file's name may not be UTF-8, and robotd refuses a whole book for one such character.
    text = text.encode(errors="replace").decode()[:MAX_NOTE_CHARS]
    append_events(book, [{"at": max(0, int(time.time())), "kind": kind, "text": text}])


def append_events(book: Book, more: list[Book]) -> None:
    events = book["events"]
    events += more
    stops = [index for index, event in enumerate(events) if event["kind"] == "stop"]
    excess = min(len(events) - MAX_EVENTS, len(stops) - _MAX_STOPS)
    for index in reversed(stops[: max(excess, 0)]):
        del events[index]
    del events[:-MAX_EVENTS]


def record_event(state_dir: Path, real_servos: bool, kind: EventKind, text: str) -> str | None:
    """For a command that runs with the daemon stopped. Returns a warning, and never raises."""
    if not (path := book_to_keep(state_dir, real_servos)):
        return None
    try:
        damage = update_book(path, lambda book: add_event(book, kind, text))
    except (Fault, OSError, ValueError) as error:
        return f"this is not in the vet book: {error}"
    return str(damage) if damage else None


def checked_note(text: str) -> str:
    text = text.strip()
    # robotd refuses a whole book that holds half of a surrogate pair.
    is_text = text.encode(errors="replace").decode() == text
    if not is_text or not 0 < len(text) <= MAX_NOTE_CHARS:
        found = f"{len(text):,} characters" if is_text else "bytes that are not UTF-8"
        raise BadNote(
            f"the note has {found}",
            expected=f"1 to {MAX_NOTE_CHARS:,} characters of text",
            found=found,
            fix='write a short line, such as "new feet"',
        )
    return text


def motor(book: Book, servo_id: int) -> Book:
    record: Book = next(each for each in book["motors"] if each["id"] == servo_id)
    return record


def replace_servo(book: Book, servo_id: int) -> None:
    """Retire the joint's servo with its wear, and start the new one from zero."""
    record, now = motor(book, servo_id), int(time.time())
    old = {key: record[key] for key in ("installed", "wear", "identity")}
    record["retired"].append({**old, "removed": now})
    record.update(installed=now, wear=_filled(_WEAR, {}, "wear"), identity=None)
    hours = old["wear"]["torqued_s"] / 3600
    add_event(book, "swap", f"{robot.device_name(servo_id)} was replaced after {hours:.1f} h")


def merge(totals: Book, more: Book, within: str = "") -> None:
    """Add `more` to `totals`. Of a highest or a lowest value, the more extreme one is kept."""
    is_map = within in ("skills", "tallies", "highs", "lows")
    for key, value in more.items():
        rule = within if is_map else key
        if isinstance(value, dict):
            merge(totals.setdefault(key, {}), value, key)
        elif key not in totals:
            if len(totals) < MAX_NAMES:
                totals[key] = value
        elif rule.startswith(("high", "hottest")):
            totals[key] = max(totals[key], value)
        elif rule == "lowest_volts":
            totals[key] = min(totals[key] or value, value)  # zero means never read
        elif rule == "lows":
            totals[key] = min(totals[key], value)
        else:
            totals[key] = max(-_LARGEST, min(totals[key] + value, _LARGEST))


def _complete(document: Book) -> Book:
    book: Book = _filled(_BOOK, document, "book")
    known = {each["id"] for each in book["motors"]}
    for servo_id, joint in zip(robot.SERVO_IDS, robot.JOINT_NAMES, strict=True):
        if servo_id not in known:
            fresh = {"id": servo_id, "joint": joint, "installed": book["opened"]}
            book["motors"].append(_filled(_MOTOR, fresh, "motor"))
    for record in book["motors"]:
        record.setdefault("identity", None)
    return book


def _filled(shape: Any, value: Any, key: str) -> Any:
    """`value`, with each known field that it lacks. An empty shape is a map of numbers."""
    if isinstance(shape, dict) and isinstance(value, dict):
        known = {
            name: _filled(part, value.get(name, _empty(part)), f"{key}.{name}")
            for name, part in (shape or dict.fromkeys(value, 0.0)).items()
        }
        return {**value, **known}
    if isinstance(shape, list) and isinstance(value, list):
        return [_filled(shape[0], each, f"{key}[{index}]") for index, each in enumerate(value)]
    if isinstance(shape, str) and isinstance(value, str):
        return value
    is_number = type(shape) in (int, float) and type(value) in (int, type(shape))
    if is_number and abs(value) <= _LARGEST:
        return value
    nouns = {dict: "an object", list: "an array", str: "a string", int: "a whole number"}
    raise Mismatch(key, nouns.get(type(shape), "a number"), f"{value!r:.60}")


def _empty(shape: Any) -> Any:
    return type(shape)() if isinstance(shape, dict | list) else shape


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The folder is locked, since each write replaces the file."""
    make_folder(folder)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)

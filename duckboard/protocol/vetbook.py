"""The vet book as a client reads it. `recording/vetbook.py` keeps the file."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from duckboard.protocol.message import Message

_LAST_DATE = 2**35  # in the year 3058; a clock that says more is broken


def date(unix_s: int) -> str:
    return f"{datetime.fromtimestamp(min(max(unix_s, 0), _LAST_DATE), UTC):%Y-%m-%d %H:%M}"


class Wear(Message):
    torqued_s: float
    travel_rad: float
    charge_as: float
    hottest_c: float
    hot_s: float
    trips: Mapping[str, int]


class Retired(Message):
    installed: int
    removed: int
    wear: Wear


class Motor(Message):
    id: int
    joint: str
    installed: int
    wear: Wear
    retired: Sequence[Retired]


class Life(Message):
    powered_s: float
    torqued_s: float
    walking_s: float
    distance_m: float
    falls: int
    pickups: int
    boots: int
    bus_drops: int


class DatedEvent(Message):
    at: int
    kind: str
    text: str

    @property
    def date(self) -> str:
        return date(self.at)


class Vetbook(Message):
    opened: int
    life: Life
    motors: Sequence[Motor]
    events: Sequence[DatedEvent]

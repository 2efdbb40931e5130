"""The vet book as a client reads it. `recording/vetbook.py` keeps the file."""

from collections.abc import Mapping, Sequence

from duckboard.protocol.message import Message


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


class Event(Message):
    at: int
    kind: str
    text: str


class Vetbook(Message):
    opened: int
    life: Life
    motors: Sequence[Motor]
    events: Sequence[Event]

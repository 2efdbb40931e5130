"""The page for one recording, which `export`, `fit` and the report share."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath

from msgspec import Struct

from duckboard.pages.playback import JOINTS_IN_PAIRS, Playback, playback
from duckboard.pages.plot import LARGEST
from duckboard.pages.templates import render
from duckboard.pages.track import Floats, recorded_track
from duckboard.protocol.vetbook import Motor, date
from duckboard.recording.falls import falls_in
from duckboard.recording.file import Recording
from duckboard.recording.origin import REAL_BODY, origin_of


class Shown(Struct, frozen=True):
    """A recording or a live sample, as a page shows it."""

    name: str
    about: list[str]
    troubles: list[str]
    playback: Playback | None


class ServoWear(Struct, frozen=True):
    joint: str
    id: int
    figures: list[str]
    trips: str


def recording_page(name: str, recording: Recording) -> str:
    return render("recording.html", **page_values(name, recording))


def page_values(
    name: str, recording: Recording, ghost: Floats | None = None, suspects: Collection[str] = ()
) -> dict[str, object]:
    """What `recording.html` needs, and so each template that extends it."""
    return {
        "robot": recording.header.get("robot"),
        "shown": shown(name, recording, ghost, suspects),
        "wear": wear_table(recording.header.get("motors")),
        "suspects": suspects,
    }


def shown(
    name: str, recording: Recording, ghost: Floats | None = None, suspects: Collection[str] = ()
) -> Shown:
    header = recording.header
    about = [f"saved {date(int(header['wall_time']))} UTC ({header['reason']})"]
    if (body := origin_of(header).body) not in (REAL_BODY, ""):
        about.append(f"a simulation ({body})")
    about += _policies_that_ran(recording)
    troubles = {"The agent stopped it": "stopped_by", "A step failed": "step_error"}
    return Shown(
        name,
        about,
        [f"{words}: {header[key]}" for words, key in troubles.items() if header.get(key)],
        playback(recorded_track(recording, ghost), falls_in(recording), suspects),
    )


def _policies_that_ran(recording: Recording) -> list[str]:
    slots, digests = recording.header.get("policies"), set(recording.ticks["digest"].tolist())
    return [
        f"{slot}: {PurePosixPath(str(policy.get('path'))).name} ({policy['digest'][:8]})"
        for slot, policy in (slots.items() if isinstance(slots, Mapping) else ())
        if isinstance(policy, Mapping) and isinstance(policy.get("digest"), str)
        if policy["digest"] in digests
    ]


def wear_table(motors: object) -> list[ServoWear]:
    """From the vet book's `motors`, as JSON."""
    listed = map(Motor.read, motors if isinstance(motors, Sequence) else ())
    by_joint = {motor.joint: motor for motor in listed}
    return [_wear(by_joint[joint]) for joint in JOINTS_IN_PAIRS if joint in by_joint]


def _wear(motor: Motor) -> ServoWear:
    def figure(total: float, per: float, digits: int) -> str:
        return f"{total / per:,.{digits}f}" if abs(total) < LARGEST * per else "-"

    wear = motor.wear
    figures = [
        figure(wear.torqued_s, 3600, 1),
        figure(wear.travel_rad, math.tau, 0),
        figure(wear.charge_as, 3600, 2),
        figure(wear.hottest_c or math.nan, 1, 0),
        figure(wear.hot_s, 60, 1),
        str(len(motor.retired)),
    ]
    trips = ", ".join(f"{name} {count}" for name, count in wear.trips.items() if count)
    return ServoWear(motor.joint, motor.id, figures, trips or "-")

"""Each method's params. The agent refuses any that is unknown, mistyped or out of range."""

from typing import Annotated

from msgspec import Meta, Struct

from duckboard.quantities import Command, Factor, Fraction, Gain, Seconds, Twist

Unsigned = Annotated[int, Meta(ge=0, le=2**32 - 1)]
Amount = Annotated[float, Meta(ge=-1e15, le=1e15)]


class NoParams(Struct, frozen=True):
    pass


class Hello(Struct, frozen=True):
    api_version: Unsigned
    client: str | None = None


class Subscribe(Struct, frozen=True):
    hz: Unsigned | None = None


class Move(Struct, frozen=True):
    vx: Command = 0.0
    vy: Command = 0.0
    vyaw: Command = 0.0


class Head(Struct, frozen=True):
    neck_pitch: Command = 0.0
    head_pitch: Command = 0.0
    head_yaw: Command = 0.0
    head_roll: Command = 0.0
    alpha: Command | None = None


class Look(Struct, frozen=True):
    x: Command = 0.0
    y: Command = 0.0
    z: Command = 0.0
    neck_pitch: Command = 0.0


class Pose(Struct, frozen=True):
    z: Command = 0.0
    roll: Command = 0.0
    pitch: Command = 0.0
    active: bool = True


class Mouth(Struct, frozen=True):
    open: Command = 0.0


class Enable(Struct, frozen=True):
    on: bool | None = None
    toggle: bool = False


class RebootMotors(Struct, frozen=True):
    ids: tuple[Unsigned, ...] = ()


class Do(Struct, frozen=True):
    skill: str


class LoadPolicy(Struct, frozen=True):
    slot: str | None = None
    path: str | None = None
    allow_mismatch: bool = False


class Load(LoadPolicy, frozen=True):
    source: str | None = None
    trial: bool = True
    action_scale: Factor | None = None
    gain: Gain | None = None
    legs_lowpass: Fraction | None = None
    head_lowpass: Fraction | None = None


class Undo(Struct, frozen=True):
    slot: str


class ChangeNumber(Struct, frozen=True):
    change: Unsigned


class SetMode(Struct, frozen=True):
    mode: str = ""


class SkillName(Struct, frozen=True):
    name: str


class SetSkill(SkillName, frozen=True):
    path: str | None = None
    duration: Seconds | None = None
    command: Twist | None = None
    unwind: Twist | None = None
    unwind_s: Seconds | None = None
    chain: bool | None = None
    entry_pose: str | None = None
    action_scale: Factor | None = None
    gain_ratio: Factor | None = None
    overridden: bool | None = None  # ignored: it lets a client send back what `robot.skills` gave
    allow_mismatch: bool = False


class AddSkill(SetSkill, frozen=True):
    source: str | None = None
    trial: bool = True


class Bind(Struct, frozen=True):
    button: str
    skill: str | None = None


class Note(Struct, frozen=True):
    text: str


class Tally(Struct, frozen=True):
    tallies: dict[str, Amount] | None = None
    highs: dict[str, Amount] | None = None
    lows: dict[str, Amount] | None = None


class Ignored(Struct, frozen=True):
    """For a method that is refused, whatever it is given."""

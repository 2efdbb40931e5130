"""Each method's params. The agent refuses any that is unknown, mistyped or out of range."""

from dataclasses import dataclass
from typing import Annotated

from duckboard.quantities import Command, Factor, Fraction, Gain, Seconds, Twist
from duckboard.schema import Between

Unsigned = Annotated[int, Between(0, 2**32 - 1)]
Amount = Annotated[float, Between(-1e15, 1e15)]


@dataclass(frozen=True)
class NoParams:
    pass


@dataclass(frozen=True)
class Hello:
    api_version: Unsigned
    client: str | None = None


@dataclass(frozen=True)
class Subscribe:
    hz: Unsigned | None = None


@dataclass(frozen=True)
class Move:
    vx: Command = 0.0
    vy: Command = 0.0
    vyaw: Command = 0.0


@dataclass(frozen=True)
class Head:
    neck_pitch: Command = 0.0
    head_pitch: Command = 0.0
    head_yaw: Command = 0.0
    head_roll: Command = 0.0
    alpha: Command | None = None


@dataclass(frozen=True)
class Look:
    x: Command = 0.0
    y: Command = 0.0
    z: Command = 0.0
    neck_pitch: Command = 0.0


@dataclass(frozen=True)
class Pose:
    z: Command = 0.0
    roll: Command = 0.0
    pitch: Command = 0.0
    active: bool = True


@dataclass(frozen=True)
class Mouth:
    open: Command = 0.0


@dataclass(frozen=True)
class Enable:
    on: bool | None = None
    toggle: bool = False


@dataclass(frozen=True)
class RebootMotors:
    ids: tuple[Unsigned, ...] = ()


@dataclass(frozen=True)
class Do:
    skill: str


@dataclass(frozen=True)
class LoadPolicy:
    slot: str | None = None
    path: str | None = None


@dataclass(frozen=True)
class Load(LoadPolicy):
    source: str | None = None
    trial: bool = True
    action_scale: Factor | None = None
    gain: Gain | None = None
    legs_lowpass: Fraction | None = None
    head_lowpass: Fraction | None = None


@dataclass(frozen=True)
class Undo:
    slot: str


@dataclass(frozen=True)
class ChangeNumber:
    change: Unsigned


@dataclass(frozen=True)
class SetMode:
    mode: str = ""


@dataclass(frozen=True)
class SkillName:
    name: str


@dataclass(frozen=True)
class SetSkill(SkillName):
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


@dataclass(frozen=True)
class AddSkill(SetSkill):
    source: str | None = None
    trial: bool = True


@dataclass(frozen=True)
class Bind:
    button: str
    skill: str | None = None


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Tally:
    tallies: dict[str, Amount] | None = None
    highs: dict[str, Amount] | None = None
    lows: dict[str, Amount] | None = None


@dataclass(frozen=True)
class Ignored:
    """For a method that is refused, whatever it is given."""

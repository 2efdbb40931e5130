"""The robot's phases, and the one table of what each event does in them."""

from collections.abc import Mapping
from enum import StrEnum, auto

from msgspec import Struct


class Phase(StrEnum):
    RELAXED = auto()
    """Torque is off, and the targets follow the joints."""
    HOLDING = auto()
    """Holds the pose that it measured. The agent starts here, with torque and goals untouched."""
    SOFT = auto()
    """The same, at the limp gain."""
    STARTING = auto()
    """Waits for a reading, so that torque comes on where the joints are."""
    HOMING = auto()
    """Ramps to the home pose, or to the seat."""
    READY = auto()
    """Holds the home pose or the seat, with no policy."""
    DRIVING = auto()
    STOPPING = auto()
    """The policy drives with no twist, until the robot is at rest."""
    SITTING_DOWN = auto()
    PICKED_UP = auto()
    LIMP_FALL = auto()
    LIMP_POSE = auto()
    """Ramps home after a fall."""
    RESTING = auto()
    """Ramps from the seat to the pose in which it lies with no torque."""
    FADING = auto()
    """Lowers the gain to zero."""


(
    RELAXED, HOLDING, SOFT, STARTING, HOMING, READY, DRIVING, STOPPING, SITTING_DOWN, PICKED_UP,
    LIMP_FALL, LIMP_POSE, RESTING, FADING,
) = Phase  # fmt: skip

BALANCING = frozenset({DRIVING, STOPPING, SITTING_DOWN})
HOMED = BALANCING | {READY, PICKED_UP}
IDLE = frozenset({RELAXED, HOLDING, SOFT})

# The label of `robot.state` where no network gives one. Any other phase is `held`.
HELD = "held"
LABELS = {HOMING: "homing", LIMP_FALL: "limp_fall", LIMP_POSE: "limp_pose", RESTING: "rest"}


class PhaseEvent(StrEnum):
    # What a client, or a signal, asks for.
    ENABLE = auto()
    INIT = auto()
    DISABLE = auto()
    RELAX = auto()
    REST = auto()
    SHUTDOWN = auto()
    REBOOT = auto()
    EXIT = auto()
    # Steps of a sequence.
    MEASURED = auto()
    RAMPED = auto()
    OFF_POSE = auto()
    DRIVE = auto()
    NO_POLICY = auto()
    CHANGE = auto()
    SIT = auto()
    SEATED = auto()
    LOWER = auto()
    LOWERED = auto()
    # What happens to the robot.
    FALLING = auto()
    LANDED = auto()
    STILL_DOWN = auto()
    LIFTED = auto()
    PUT_DOWN = auto()
    # What stops it.
    RUNAWAY = auto()
    PARKED = auto()
    STEPS_FAIL = auto()
    OUTAGE = auto()
    SERVO_LIMP = auto()
    SERVO_UNFIT = auto()
    JOINT_STALLED = auto()
    SEAT_LOST = auto()
    SERVO_HOT = auto()
    BATTERY_EMPTY = auto()


class Rule(Struct, frozen=True):
    moves: Mapping[Phase, Phase | None]
    """From each phase in which the event counts, to the next. None stays, with no fresh start."""
    withdraws: bool = False
    """Whether the robot is no longer enabled afterwards."""
    message: str = ""
    """Only a guard's stop has one. Health says it until the next enable."""
    fix: str = ""
    degrades: bool = False


def _to(phase: Phase | None, *sources: Phase) -> dict[Phase, Phase | None]:
    return dict.fromkeys(sources, phase)


_ANYWHERE = _to(None, *Phase)
# A robot in mid-fall stays soft, since a stiff one lands on its gears.
_HALT = _ANYWHERE | _to(HOLDING, STARTING, HOMING, *HOMED, LIMP_POSE, RESTING) | {LIMP_FALL: SOFT}
_LET_GO = (
    _ANYWHERE
    | _to(HOLDING, HOLDING, STARTING, HOMING, LIMP_POSE)
    | _to(READY, *BALANCING, PICKED_UP)
    | {LIMP_FALL: SOFT, RESTING: FADING}
)
_WIND_DOWN = _ANYWHERE | {DRIVING: STOPPING}
_ENABLE_AGAIN = "stand the robot up, and run `duckboard enable`"

RULES = {
    PhaseEvent.ENABLE: Rule(_ANYWHERE | _to(STARTING, *IDLE)),
    PhaseEvent.INIT: Rule(_to(STARTING, *IDLE, READY), withdraws=True),
    PhaseEvent.DISABLE: Rule(_LET_GO, withdraws=True),
    PhaseEvent.RELAX: Rule(_to(RELAXED, *Phase), withdraws=True),
    PhaseEvent.REST: Rule(_WIND_DOWN, withdraws=True),
    PhaseEvent.SHUTDOWN: Rule(_WIND_DOWN, withdraws=True),
    PhaseEvent.REBOOT: Rule(_WIND_DOWN, withdraws=True),
    PhaseEvent.EXIT: Rule(_WIND_DOWN, withdraws=True),
    PhaseEvent.MEASURED: Rule({STARTING: HOMING}),
    PhaseEvent.RAMPED: Rule(_to(READY, HOMING, LIMP_POSE)),
    PhaseEvent.OFF_POSE: Rule({READY: STARTING}),
    PhaseEvent.DRIVE: Rule(_to(DRIVING, READY, STOPPING)),
    PhaseEvent.NO_POLICY: Rule(_to(READY, *BALANCING, PICKED_UP)),
    PhaseEvent.CHANGE: Rule({DRIVING: STOPPING}),
    PhaseEvent.SIT: Rule({STOPPING: SITTING_DOWN}),
    PhaseEvent.SEATED: Rule({SITTING_DOWN: RESTING}),
    PhaseEvent.LOWER: Rule(
        _to(FADING, HOLDING, SOFT, STARTING, HOMING, READY, STOPPING, PICKED_UP, LIMP_POSE)
    ),
    PhaseEvent.LOWERED: Rule(_to(RELAXED, RELAXED, RESTING, FADING)),
    PhaseEvent.FALLING: Rule(_to(LIMP_FALL, DRIVING, STOPPING)),
    PhaseEvent.LANDED: Rule({LIMP_FALL: LIMP_POSE}),
    PhaseEvent.STILL_DOWN: Rule({DRIVING: LIMP_POSE}),
    PhaseEvent.LIFTED: Rule({DRIVING: PICKED_UP}),
    PhaseEvent.PUT_DOWN: Rule({PICKED_UP: DRIVING}),
    PhaseEvent.RUNAWAY: Rule(
        _to(SOFT, *BALANCING),
        withdraws=True,
        message="{network} ran away, and was stopped: {detail}",
        fix="run `duckboard trial --explain` on that file, and `duckboard undo` on its slot",
        degrades=True,
    ),
    PhaseEvent.PARKED: Rule(
        {DRIVING: LIMP_POSE},
        withdraws=True,
        message="the robot is parked: {network} did not get it up in {detail}",
        fix=_ENABLE_AGAIN,
        degrades=True,
    ),
    PhaseEvent.STEPS_FAIL: Rule(
        _to(HOLDING, *BALANCING),
        withdraws=True,
        message="the policy was stopped after failing for a second: {detail}",
        fix="run `duckboard rehearse` on that file with the last recording",
        degrades=True,
    ),
    PhaseEvent.OUTAGE: Rule(
        _HALT,
        withdraws=True,
        message="the robot was stopped: {detail} for over a second",
        fix=f"check the cables, {_ENABLE_AGAIN}",
    ),
    PhaseEvent.SERVO_LIMP: Rule(
        _HALT,
        withdraws=True,
        message="the robot was stopped: {detail} cut its own torque",
        fix="run `duckboard doctor`, which says how to mend that servo",
    ),
    PhaseEvent.SERVO_UNFIT: Rule(
        _HALT,
        withdraws=True,
        message="the robot was stopped: {detail}",
        fix="run `duckboard doctor`, which says how to mend that servo",
    ),
    PhaseEvent.JOINT_STALLED: Rule(
        _to(HOLDING, HOMING, READY, LIMP_POSE, RESTING),
        withdraws=True,
        message="the ramp was stopped: {detail}",
        fix="free that joint, and enable again; if nothing blocks it, its horn is fitted at the "
        "wrong angle or its gears are jammed",
        degrades=True,
    ),
    PhaseEvent.SEAT_LOST: Rule(
        _to(READY, *BALANCING),
        withdraws=True,
        message="the robot was stopped: the robot sits, and sitstand was turned off",
        fix="run `duckboard reset sitstand`, and then `duckboard enable`",
    ),
    PhaseEvent.SERVO_HOT: Rule(
        _WIND_DOWN,
        withdraws=True,
        message="the robot was laid down to cool: {detail}",
        fix="let it cool, and check that the joint moves freely",
    ),
    PhaseEvent.BATTERY_EMPTY: Rule(
        _WIND_DOWN,
        withdraws=True,
        message="the robot was laid down: {detail}",
        fix="charge the battery; a bench supply needs 7.4 V",
    ),
}


class Trouble(Struct, frozen=True):
    """Why the robot stopped without being asked. It stands until the next enable."""

    event: PhaseEvent
    text: str
    role: str | None = None
    digest: str | None = None
    """With `role`, the network that was driving."""
    number: int = 0
    """Counts the stops since the agent started, from 1."""

    @property
    def code(self) -> str:
        return self.event.value

    @property
    def fix(self) -> str:
        return RULES[self.event].fix

    @property
    def degrades(self) -> bool:
        return RULES[self.event].degrades

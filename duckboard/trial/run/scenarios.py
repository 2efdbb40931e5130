"""What a policy is asked to do, for each kind of slot."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from duckboard.quantities import Twist
from duckboard.robot import TRAINED_TWIST
from duckboard.trial.lineup import Lineup

STILL: Twist = (0.0, 0.0, 0.0)
_LEAD_S = 0.5
_AFTER_MOVE_S = 2.5  # less than the robot is given to get up, so that it never tries twice
_LONGEST_MOVE_S = 60.0
_LONGEST_SHORT_MOVE_S = 10.0


class Scenario(Struct, frozen=True):
    name: str
    seconds: float
    twist: Twist = STILL
    lead_s: float = 0.0
    """It stands for this long before the twist comes."""
    carries_on: bool = False
    """From where the scenario before it ended, rather than from the home pose."""
    push: tuple[float, float] | None = None
    push_s: float = 0.0
    moves: tuple[tuple[float, str], ...] = ()
    """When to ask for what, as `robot.do` names it. A move may tumble: only its end is judged."""
    may_end_s: float | None = None
    """If it stands upright by then, nothing more is asked."""
    lying_on: Literal["back", "front"] | None = None
    """It starts on the floor, and its run ends well as soon as it stands."""


Course = tuple[Scenario, ...]

_FULL_SPEED, _, _FULL_TURN = TRAINED_TWIST
STAND = Scenario("stand", 3.0)
# The speeds that the gamepad asks for, and then the most that training does.
FORWARD = Scenario("forward", 4.5, (0.3, 0.0, 0.0), _LEAD_S)
STOP = Scenario("stop", 2.0, carries_on=True)
BACK = Scenario("back", 4.0, (-0.3, 0.0, 0.0), _LEAD_S)
LEFT = Scenario("left", 3.0, (0.0, 0.2, 0.0), _LEAD_S)
RIGHT = Scenario("right", 3.0, (0.0, -0.2, 0.0), _LEAD_S)
TURN_LEFT = Scenario("turn left", 3.0, (0.0, 0.0, _FULL_TURN), _LEAD_S)
TURN_RIGHT = Scenario("turn right", 3.0, (0.0, 0.0, -_FULL_TURN), _LEAD_S)
FULL_FORWARD = Scenario("full forward", 3.5, (_FULL_SPEED, 0.0, 0.0), _LEAD_S)
FULL_BACK = Scenario("full back", 3.5, (-_FULL_SPEED, 0.0, 0.0), _LEAD_S)
WALK = STAND, FORWARD, STOP, BACK, LEFT, RIGHT, TURN_LEFT, TURN_RIGHT, FULL_FORWARD, FULL_BACK
_SHORT_WALK = (
    replace(STAND, seconds=1.0),
    replace(FULL_FORWARD, seconds=2.5, lead_s=0.0, carries_on=True),
    replace(STOP, seconds=0.5),
    replace(FULL_BACK, seconds=3.0),
    *(replace(scenario, seconds=2.0) for scenario in (LEFT, RIGHT, TURN_LEFT, TURN_RIGHT)),
)
GETTING_UP = tuple(Scenario(side, 6.0, lying_on=side) for side in ("back", "front"))


def calm_course(lineup: Lineup) -> Course:
    if lineup.role == "walk":
        return WALK
    if lineup.role == "stand":
        return (replace(STAND, seconds=10.0),)
    return _move_course(lineup, _LONGEST_MOVE_S)


def short_course(lineup: Lineup) -> Course:
    if lineup.role == "walk":
        return _SHORT_WALK
    if lineup.role == "stand":
        return (replace(STAND, seconds=5.0),)
    return _move_course(lineup, _LONGEST_SHORT_MOVE_S)


def stages(course: Course) -> list[Course]:
    """Its parts that each begin from the home pose, and so can be played side by side."""
    starts = [index for index, scenario in enumerate(course) if not scenario.carries_on]
    return [course[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def length_s(course: Course) -> float:
    return sum(scenario.seconds for scenario in course)


def _move_course(lineup: Lineup, longest_s: float) -> Course:
    """Empty where the move takes too long to be tried."""
    timings = lineup.slots.plan.timings
    if skill := lineup.skill:
        name, moves = skill.name, [(0.0, skill.name)]
        move_s = (skill.duration or 0) + skill.unwind_s
    elif lineup.role == "sitstand":
        seated_s = timings.settle_s + 1
        name, moves = "sit and rise", [(0.0, "sit_toggle"), (seated_s, "sit_toggle")]
        move_s = seated_s + timings.rise_s
    else:
        name, moves = "ground pick", [(0.0, "ground_pick")]
        move_s = timings.ground_pick_period_s * timings.ground_pick_end_phase
    move = Scenario(name, move_s + _AFTER_MOVE_S, moves=tuple(moves))
    course: Course = (replace(STAND, seconds=1.5), replace(move, carries_on=True))
    if not lineup.has_balancer:
        # Nothing takes over. The policy gets time to settle, but was not trained to stand for long.
        course = (replace(move, may_end_s=move_s),)
    return course if length_s(course) <= longest_s else ()

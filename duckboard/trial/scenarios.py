"""What a policy is asked to do, for each kind of slot."""

from dataclasses import dataclass, replace

from duckboard.quantities import Twist
from duckboard.trial.lineup import Lineup

STILL: Twist = (0.0, 0.0, 0.0)
_LEAD_S = 0.5
_AFTER_MOVE_S = 2.5  # less than the robot is given to get up, so that it never tries twice
_LONGEST_MOVE_S = 60.0
SHORT_COURSE_S = 10.0


@dataclass(frozen=True)
class Scenario:
    name: str
    seconds: float
    twist: Twist = STILL
    lead_s: float = 0.0
    """It stands for this long before the twist, or the push, comes."""
    carries_on: bool = False
    """From where the scenario before it ended, rather than from the home pose."""
    push: tuple[float, float] | None = None
    moves: tuple[tuple[float, str], ...] = ()
    """When to ask for what, as `robot.do` names it. A move may tumble: only its end is judged."""
    may_end_s: float | None = None
    """If it stands upright by then, nothing more is asked."""


Course = tuple[Scenario, ...]

# Speeds that the gamepad asks for.
STAND = Scenario("stand", 4.0)
FORWARD = Scenario("forward", 5.0, (0.3, 0.0, 0.0), _LEAD_S)
STOP = Scenario("stop", 2.5, carries_on=True)
BACK = Scenario("back", 4.5, (-0.3, 0.0, 0.0), _LEAD_S)
LEFT = Scenario("left", 3.0, (0.0, 0.2, 0.0), _LEAD_S)
RIGHT = Scenario("right", 3.0, (0.0, -0.2, 0.0), _LEAD_S)
TURN_LEFT = Scenario("turn left", 3.5, (0.0, 0.0, 1.0), _LEAD_S)
TURN_RIGHT = Scenario("turn right", 3.5, (0.0, 0.0, -1.0), _LEAD_S)
_SHORT_WALK = (
    replace(STAND, seconds=1.0),
    replace(FORWARD, seconds=2.5, lead_s=0.0, carries_on=True),
    replace(STOP, seconds=0.5),
    replace(BACK, seconds=2.0, lead_s=0.0, carries_on=True),
    replace(TURN_LEFT, seconds=2.0),
    replace(TURN_RIGHT, seconds=2.0),
)


def calm_course(lineup: Lineup) -> Course:
    if lineup.role == "walk":
        return STAND, FORWARD, STOP, BACK, LEFT, RIGHT, TURN_LEFT, TURN_RIGHT
    if lineup.role == "stand":
        return (replace(STAND, seconds=10.0),)
    return _move_course(lineup, _LONGEST_MOVE_S)


def short_course(lineup: Lineup) -> Course:
    """At most `SHORT_COURSE_S` long."""
    if lineup.role == "walk":
        return _SHORT_WALK
    if lineup.role == "stand":
        return (replace(STAND, seconds=5.0),)
    return _move_course(lineup, SHORT_COURSE_S)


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

"""A trial as one page, which needs no network or GPU."""

import math

from markupsafe import Markup
from msgspec import Struct

from duckboard.pages.animation import Still, animate
from duckboard.pages.plot import plot
from duckboard.pages.templates import render
from duckboard.robot.kinematics import Pose
from duckboard.trial.outcome import TrialResult
from duckboard.trial.results import Run, Scorecard
from duckboard.trial.scores import HEADLINES, SCORES

FILMED_CARDS = 5  # each adds most of a megabyte
_AXES = (("ahead", "m/s"), ("to the left", "m/s"), ("turning", "rad/s"))
_MEAN_OF = 12  # pictures; about a stride, over which the trunk's sway cancels


class Scene(Struct, frozen=True):
    run: Run
    film: Markup
    plots: dict[str, Markup]


def render_page(result: TrialResult) -> str:
    """The first few policies, and the reference, are animated."""
    entries = [
        (each, _scenes(each.card) if place < FILMED_CARDS or each is result.against else [])
        for place, each in enumerate(result.rows)
    ]
    tables = {"scores": SCORES, "headings": HEADLINES}
    return render("trial.html", result=result, entries=entries, filmed=FILMED_CARDS, **tables)


def _film(run: Run) -> Markup:
    stills = []
    for pose in run.track:
        (x, y, z), (w, i, j, k) = pose.position, pose.quat
        stills.append(Still(pose.seconds, Pose((x, y, z), (w, i, j, k)), pose.joints))
    return animate(stills, run.scenario)


def _scenes(card: Scorecard) -> list[Scene]:
    """The one that plays first comes first: a fall, or else the first that goes somewhere."""
    runs = sorted(card.calm, key=lambda run: (not run.mishap, not any(run.asked)))
    return [Scene(run, _film(run), _plots(run)) for run in runs if run.track]


def _plots(run: Run) -> dict[str, Markup]:
    track, axis = run.track, _axis(run)
    speeds = [pose.reached[axis] for pose in track]
    recent = [speeds[max(0, end - _MEAN_OF) : end] for end in range(1, len(track) + 1)]
    tilts = [2 * math.asin(min(math.hypot(*pose.quat[1:3]), 1)) for pose in track]
    times, (name, unit) = [pose.seconds for pose in track], _AXES[axis]
    reached, asked = [sum(s) / len(s) for s in recent], [pose.asked[axis] for pose in track]
    return {
        f"Speed {name}, {unit}: reached, and asked (dashed)": plot(
            times, [reached, asked], (0, 0.1)
        ),
        "Tilt, degrees": plot(times, [[math.degrees(tilt) for tilt in tilts]], (0, 10)),
    }


def _axis(run: Run) -> int:
    return max(range(3), key=lambda axis: abs(run.asked[axis]))

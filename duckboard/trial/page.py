"""A trial as one page, which needs no network or GPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import jinja2
from markupsafe import Markup

from duckboard import __version__
from duckboard.pages.animation import Still, animate
from duckboard.pages.plot import plot
from duckboard.robot.kinematics import Pose
from duckboard.text import printable
from duckboard.trial.results import Run, Scorecard

FILMED_CARDS = 5  # each adds most of a megabyte
_AXES = (("ahead", "m/s"), ("to the left", "m/s"), ("turning", "rad/s"))
_MEAN_OF = 12  # pictures; about a stride, over which the trunk's sway cancels


@dataclass(frozen=True)
class Scene:
    run: Run
    film: Markup
    plots: dict[str, Markup]


def render_page(cards: Sequence[Scorecard], reference: Scorecard | None = None) -> str:
    """`cards` come ranked. The first few, and the reference, are animated."""
    entries = [(card, rank < FILMED_CARDS) for rank, card in enumerate(cards)]
    entries += [(reference, True)] if reference else []
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, finalize=_as_text)
    environment.filters |= {"figure": _figure, "speed": _speed}
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return environment.from_string(template).render(
        entries=[(card, _scenes(card) if filmed else []) for card, filmed in entries],
        has_reference=reference is not None,
        filmed_cards=FILMED_CARDS,
        version=__version__,
    )


def film(run: Run) -> Markup:
    stills = []
    for pose in run.track:
        (x, y, z), (w, i, j, k) = pose.position, pose.quat
        stills.append(Still(pose.seconds, Pose((x, y, z), (w, i, j, k)), pose.joints))
    return animate(stills, run.scenario)


def _scenes(card: Scorecard) -> list[Scene]:
    """The one that plays first comes first: a fall, or else the first that goes somewhere."""
    runs = sorted(card.calm, key=lambda run: (not run.mishap, not any(run.asked)))
    return [Scene(run, film(run), _plots(run)) for run in runs if run.track]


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


def _speed(run: Run) -> str:
    if run.reached is None:
        return "-"
    axis = _axis(run)
    return f"{run.reached[axis]:z.2f} of {run.asked[axis]:g} {_AXES[axis][1]}"


def _figure(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _as_text(value: object) -> object:
    return value if hasattr(value, "__html__") else printable(value)

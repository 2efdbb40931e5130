"""The duck in motion, from the side and from above: one SVG, with no script and no MuJoCo.

It animates itself (SMIL), so it plays in a page that forbids scripts, and as an image.
"""

import bisect
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup, escape

from duckboard.pages.outlines import Flat, outlines
from duckboard.robot.kinematics import Pose, link_poses
from duckboard.robot.links import Point
from duckboard.text import printable

FRAMES_PER_S = 25
LONGEST_S = 120
_PAUSE_S = 0.6  # on the last picture, before it plays again
_PANEL, _HEIGHT, _FLOOR = 400, 330, 305  # the side view is drawn at one unit to the mm
_MARGIN_MM = 170
_GRID_MM = 100
_BACKGROUND = 'fill="#f6f8fa"'
_EDGE = 'stroke="#3b4652" stroke-width="2"'
_PAINTS = {
    "left leg": 'fill="none" stroke="#8d99a6" stroke-width="16"',
    "left foot": 'fill="#d98a2b" stroke="#d98a2b" stroke-width="2"',
    "neck": 'fill="none" stroke="#55616e" stroke-width="16"',
    "trunk": f'fill="#ffd54a" {_EDGE}',
    "beak": 'fill="#f57c00" stroke="#f57c00" stroke-width="4"',
    "head": f'fill="#ffe082" {_EDGE}',
    "eyes": 'stroke="#1d232a" stroke-width="10"',
    "right leg": 'fill="none" stroke="#55616e" stroke-width="16"',
    "right foot": 'fill="#f57c00" stroke="#f57c00" stroke-width="2"',
}
_FROM_ABOVE = ("left foot", "right foot", "trunk", "neck", "beak", "head", "eyes")


class Still(NamedTuple):
    seconds: float
    trunk: Pose
    joints: Sequence[float]


def animate(stills: Sequence[Still], title: str = "") -> Markup:
    """An `svg` element that loops over the last `LONGEST_S`, or nothing if none can be shown."""
    stills = [
        s for s in stills if math.isfinite(sum((s.seconds, *s.trunk[0], *s.trunk[1], *s.joints)))
    ]
    if not stills:
        return Markup()
    shown = [stills[index] for index in _shown([still.seconds for still in stills])]
    shown += shown[-1:] * round(_PAUSE_S * FRAMES_PER_S)
    poses = [link_poses(still.joints, still.trunk) for still in shown]
    path = [_from_above(still.trunk.position) for still in shown]
    label = escape(printable(title))
    return Markup(
        f'<svg xmlns="http://www.w3.org/2000/svg" class="duck" role="img" aria-label="{label}" '
        f'viewBox="0 0 {2 * _PANEL} {_HEIGHT}" data-seconds="{len(shown) / FRAMES_PER_S}" '
        'stroke-linejoin="round" stroke-linecap="round" font-family="sans-serif" font-size="13">'
        f'<path d="M0 0H{2 * _PANEL}V{_HEIGHT}H0z" {_BACKGROUND}/>'
        f"{''.join(_side_view(poses, path))}{''.join(_top_view(poses, path))}"
        f'<path d="M{_PANEL} 0V{_HEIGHT}" stroke="#fff" stroke-width="4"/>'
        f'<g fill="#5b6673"><text x="10" y="20">{label}</text>'
        f'<text x="{_PANEL + 10}" y="20">from above; a square is 10 cm</text></g></svg>'
    )


def _shown(times: Sequence[float]) -> list[int]:
    """The moment that each frame shows."""
    length = min(max(times[-1] - times[0], 0), LONGEST_S)
    ago = range(round(length * FRAMES_PER_S), -1, -1)
    wanted = (times[-1] - (frames - 0.25) / FRAMES_PER_S for frames in ago)
    return [max(bisect.bisect(times, time) - 1, 0) for time in wanted]


def _from_above(point: Point) -> Flat:
    return 1000 * point[0], -1000 * point[1]


def _side_view(poses: Sequence[dict[str, Pose]], path: Sequence[Flat]) -> Iterator[str]:
    """The camera follows the duck, and the floor's marks go by."""
    frames, floors, camera = [], [], path[0][0]
    for links, (x, _) in zip(poses, path, strict=True):
        camera += 0.15 * (x - camera)

        def view(point: Point, camera: float = camera) -> Flat:
            return 1000 * point[0] - camera, -1000 * point[2]

        frames.append(outlines(links, view))
        floors.append(f"M{-_PANEL / 2 - _GRID_MM - camera % _GRID_MM:.0f} 8H{_PANEL}")
    yield f'<g transform="translate({_PANEL / 2} {_FLOOR})">'
    yield f'<path d="M{-_PANEL} 0H{_PANEL}V{_HEIGHT}H{-_PANEL}z" fill="#e3e7eb"/>'
    marks = f'stroke-dasharray="2 {_GRID_MM - 2}" stroke-linecap="butt" stroke-width="16"'
    yield _moving("floor", f'stroke="#8d99a6" {marks}', floors)
    yield from (_moving(part, _PAINTS[part], [each[part] for each in frames]) for part in _PAINTS)
    yield "</g>"


def _top_view(poses: Sequence[dict[str, Pose]], path: Sequence[Flat]) -> Iterator[str]:
    """The camera stands still, high enough to see the whole way."""
    low, high = np.min(path, 0) - _MARGIN_MM, np.max(path, 0) + _MARGIN_MM
    size = np.array([_PANEL, _HEIGHT]) * max((high - low) / (_PANEL, _HEIGHT))
    (left, top), (width, height) = ((low + high - size) / 2).round().tolist(), size.round().tolist()
    # No nested `svg` clips the views, since Chromium would give each a clock of its own.
    yield f'<path d="M{_PANEL} 0h{_PANEL}V{_HEIGHT}H{_PANEL}z" {_BACKGROUND}/>'
    scale = f"scale({_PANEL / width:.5f})"
    yield f'<g transform="translate({_PANEL}) {scale} translate({-left:g} {-top:g})">'
    lines = range(0, min(int(width), 200 * _GRID_MM), _GRID_MM)
    grid = "".join(
        f"M{left + -left % _GRID_MM + at:g} {top:g}v{height:g}"
        f"M{left:g} {top + -top % _GRID_MM + at:g}h{width:g}"
        for at in lines
    )
    yield f'<path d="{grid}" stroke="#dde2e7" stroke-width="{width / _PANEL:.1f}"/>'
    trail = " ".join(f"{x:.0f} {y:.0f}" for x, y in path)
    yield f'<path d="M{trail}" fill="none" stroke="#1565c0" stroke-width="{width / 300:.1f}"/>'
    frames = [outlines(links, _from_above) for links in poses]
    yield from (
        _moving(part, _PAINTS[part], [each[part] for each in frames]) for part in _FROM_ABOVE
    )
    yield "</g>"


def _moving(part: str, paint: str, paths: Sequence[str]) -> str:
    timing = f'dur="{len(paths) / FRAMES_PER_S}s" calcMode="discrete" repeatCount="indefinite"'
    return (
        f'<path data-part="{part}" {paint} d="{paths[0]}">'
        f'<animate attributeName="d" {timing} values="{";".join(paths)}"/></path>'
    )

"""The duck's parts as flat outlines, which are SVG paths in mm, or as strokes in space."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product

from msgspec import Struct

from duckboard.robot.kinematics import Pose, mounted, rotate
from duckboard.robot.links import FRAMES, LINKS, SHAPES, SOLES, TRUNK, Point, Shape

Flat = tuple[float, float]
View = Callable[[Point], Flat]
_SHAPES = {shape.on: shape for shape in SHAPES}
# For the picture alone, in the camera's frame.
_BEAK = tuple(
    (x, y * side, z)
    for x, y, z in ((-0.025, 0.026, -0.008), (-0.025, 0.026, -0.03), (0.022, 0.016, -0.024))
    for side in (-1, 1)
)
_EYES = ((-0.03, 0.03, -0.002), (-0.03, -0.03, -0.002))
_HEEL = (0, 0, 0.008)


def outlines(links: dict[str, Pose], view: View) -> dict[str, str]:
    camera = mounted(FRAMES["camera"], links)
    neck = [links[name].position for name in ("neck_pitch", "head_pitch", "head_yaw")]
    paths = {
        "trunk": _hull([view(corner) for corner in _corners(_SHAPES[TRUNK], links)]),
        "neck": _line([view(point) for point in neck]),
        "head": _ellipse(_SHAPES["head_roll"], links, view),
        "beak": _hull([view(camera.point(point)) for point in _BEAK]),
        "eyes": "".join(_line([view(camera.point(eye))]) + "h.1" for eye in _EYES),
    }
    for side in ("left", "right"):
        joints = [links[f"{side}_{joint}"].position for joint in ("hip_pitch", "knee", "ankle")]
        heel = mounted(FRAMES[f"{side}_foot"], links).point(_HEEL)
        paths[f"{side} leg"] = _line([view(point) for point in (*joints, heel)])
        paths[f"{side} foot"] = _hull([view(corner) for corner in _sole(f"{side}_foot", links)])
    return paths


def strokes(links: dict[str, Pose]) -> list[list[Point]]:
    """Lines that show the duck when seen from its side."""
    trunk, camera = _corners(_SHAPES[TRUNK], links), mounted(FRAMES["camera"], links)
    head, (tall, _, long) = links["head_roll"], _SHAPES["head_roll"].size
    x, _, z = _SHAPES["head_roll"].centre
    angles = [math.tau * step / 16 for step in range(17)]
    lines = [
        [trunk[corner] for corner in (0, 1, 5, 4, 0)],
        [links[name].position for name in ("neck_pitch", "head_pitch", "head_yaw")],
        [head.point((x + tall * math.cos(at), 0, z + long * math.sin(at))) for at in angles],
        [camera.point(point) for point in _BEAK[::2] + _BEAK[:1]],
    ]
    for side in ("left", "right"):
        foot = mounted(FRAMES[f"{side}_foot"], links)
        joints = [links[f"{side}_{joint}"].position for joint in ("hip_pitch", "knee", "ankle")]
        sole = [foot.point((ahead, 0, 0)) for ahead in (-0.02, 0.034)]
        lines.append([*joints, *sole, joints[-1]])
    return lines


class Part(Struct, frozen=True):
    name: str
    solid: bool
    """It is the hull of its points. Otherwise it is a line through them."""
    points: list[tuple[str, Point]]
    """Each in the frame of the link that is named."""


def parts() -> list[Part]:
    """For a page that poses the duck itself."""
    own = dict.fromkeys(LINKS, Pose())

    def on(link: str, points: Iterable[Point]) -> list[tuple[str, Point]]:
        return [(link, (round(x, 4), round(y, 4), round(z, 4))) for x, y, z in points]

    def origins(*links: str) -> list[tuple[str, Point]]:
        return [(link, (0, 0, 0)) for link in links]

    camera, head = mounted(FRAMES["camera"], own), FRAMES["camera"].link
    found = [
        Part("trunk", True, on(TRUNK, _corners(_SHAPES[TRUNK], own))),
        Part("neck", False, origins("neck_pitch", "head_pitch", "head_yaw")),
        Part("head", True, on("head_roll", _surface(_SHAPES["head_roll"]))),
        Part("beak", True, on(head, map(camera.point, _BEAK))),
    ]
    for side, eye in zip(("left", "right"), _EYES, strict=True):
        foot = FRAMES[f"{side}_foot"]
        leg = origins(*(f"{side}_{joint}" for joint in ("hip_roll", "hip_pitch", "knee", "ankle")))
        found += [
            Part(f"{side}_eye", True, on(head, [camera.point(eye)])),
            Part(f"{side}_leg", False, leg + on(foot.link, [mounted(foot, own).point(_HEEL)])),
            Part(f"{side}_foot", True, on(foot.link, _sole(f"{side}_foot", own))),
        ]
    return found


def _surface(ellipsoid: Shape) -> Iterator[Point]:
    (x, y, z), (a, b, c) = ellipsoid.centre, ellipsoid.size
    for up, around in product(range(-4, 5), range(16)):
        ring, angle = math.cos(up * math.pi / 8), around * math.pi / 8
        height = math.sin(up * math.pi / 8)
        yield x + a * ring * math.cos(angle), y + b * ring * math.sin(angle), z + c * height


def lowest_height(links: dict[str, Pose]) -> float:
    """Of the parts that can touch the floor."""
    corners = _corners(_SHAPES[TRUNK], links) + [c for foot in SOLES for c in _sole(foot, links)]
    centre, axes = _ellipsoid(_SHAPES["head_roll"], links)
    return min(centre[2] - math.hypot(*(axis[2] for axis in axes)), *(z for _, _, z in corners))


def _sole(foot: str, links: dict[str, Pose]) -> list[Point]:
    return list(map(mounted(FRAMES[foot], links).point, SOLES[foot]))


def _corners(box: Shape, links: dict[str, Pose]) -> list[Point]:
    frame = links[box.on]
    spans = [(mid - half, mid + half) for mid, half in zip(box.centre, box.size, strict=True)]
    return [frame.point((x, y, z)) for x, y, z in product(*spans)]


def _ellipsoid(shape: Shape, links: dict[str, Pose]) -> tuple[Point, list[Point]]:
    frame, (x, y, z) = links[shape.on], shape.size
    axes = [rotate(frame.quat, axis) for axis in ((x, 0, 0), (0, y, 0), (0, 0, z))]
    return frame.point(shape.centre), axes


def _ellipse(shape: Shape, links: dict[str, Pose], view: View) -> str:
    centre, axes = _ellipsoid(shape, links)
    (x, y), origin = view(centre), complex(*view((0, 0, 0)))
    flat = [complex(*view(axis)) - origin for axis in axes]
    # The sum of the squares points along twice the long axis's angle.
    total, skew = sum(abs(axis) ** 2 for axis in flat), sum(axis**2 for axis in flat)
    long, short = (math.sqrt(abs(total + sign * abs(skew)) / 2) for sign in (1, -1))
    angle = math.atan2(skew.imag, skew.real) / 2
    dx, dy = long * math.cos(angle), long * math.sin(angle)
    # Radii that are too small are scaled up to fit, which makes each arc exactly a half.
    arc = f"a1 {short / long:.2f} {math.degrees(angle):.0f} 0 1"
    there, back = f"{2 * dx:.0f} {2 * dy:.0f}", f"{-2 * dx:.0f} {-2 * dy:.0f}"
    return f"M{x - dx:.0f} {y - dy:.0f}{arc} {there}{arc} {back}"


def _line(points: Sequence[Flat]) -> str:
    return "M" + " ".join(f"{x:z.0f} {y:z.0f}" for x, y in points)


def _hull(points: Sequence[Flat]) -> str:
    ordered = sorted({(round(x), round(y)) for x, y in points})
    outline: list[Flat] = []
    for sweep in (ordered, ordered[::-1]):
        half: list[Flat] = []
        for x, y in sweep:
            while len(half) > 1:
                (ax, ay), (bx, by) = half[-2:]
                if (bx - ax) * (y - ay) > (by - ay) * (x - ax):
                    break
                half.pop()
            half.append((x, y))
        outline += half[:-1]
    return _line(outline or ordered) + "z"

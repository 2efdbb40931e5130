"""The duck in a terminal, drawn with Braille dots: from its right, and from above."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

from duckboard.pages.outlines import Flat, lowest_height, strokes
from duckboard.robot.kinematics import Pose, from_angles, link_poses, multiply, yaw_of
from duckboard.robot.links import Quat

_ROWS = 13
_SIDE_COLUMNS, _MAP_COLUMNS = 32, 42
_SIDE_DOTS_PER_M, _MAP_DOTS_PER_M = 175, 40
_FLOOR_MARK_M, _GRID_M = 0.1, 0.25
_TRAIL_DOTS = 600
_BLANK = 0x2800
# A Braille character's bit for each dot, by row and column.
_BITS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))


class Sketch:
    """It remembers the way that the duck has come."""

    def __init__(self) -> None:
        self._trail: deque[Flat] = deque([(0.0, 0.0)], maxlen=_TRAIL_DOTS)
        self._place, self._ahead_m = (0.0, 0.0), 0.0

    def draw(self, place: Flat, quat: Quat, joints: Sequence[float]) -> list[str]:
        yaw = yaw_of(quat)
        (x, y), (last_x, last_y), self._place = place, self._place, place
        self._ahead_m += (x - last_x) * math.cos(yaw) + (y - last_y) * math.sin(yaw)
        if math.dist(place, self._trail[-1]) * _MAP_DOTS_PER_M > 1:
            self._trail.append(place)
        side = self._from_the_side(multiply(from_angles(yaw=-yaw), quat), joints)
        return [left + right for left, right in zip(side, self._from_above(yaw), strict=True)]

    def _from_the_side(self, tilt: Quat, joints: Sequence[float]) -> list[str]:
        links = link_poses(joints, Pose(quat=tilt))
        floor = lowest_height(links)
        canvas = _Canvas(_SIDE_COLUMNS, _SIDE_DOTS_PER_M, (0, floor + 0.135))
        for stroke in strokes(links):
            canvas.line([(x, z) for x, _, z in stroke])
        for mark in range(-1, 3):
            x = mark * _FLOOR_MARK_M - self._ahead_m % _FLOOR_MARK_M
            canvas.line([(x - 0.04, floor - 0.008), (x + 0.04, floor - 0.008)])
        return canvas.rows()

    def _from_above(self, yaw: float) -> list[str]:
        canvas, (x, y) = _Canvas(_MAP_COLUMNS, _MAP_DOTS_PER_M, self._place), self._place
        for across in range(-4, 6):
            for up in range(-3, 5):
                canvas.dot((x - x % _GRID_M + across * _GRID_M, y - y % _GRID_M + up * _GRID_M))
        for point in self._trail:
            canvas.dot(point)
        arrow = [yaw + turn for turn in (0, 2.6, -2.6, 0)]
        canvas.line([(x + 0.13 * math.cos(angle), y + 0.13 * math.sin(angle)) for angle in arrow])
        return canvas.rows()


class _Canvas:
    """Points are in metres, with the second axis up."""

    def __init__(self, columns: int, dots_per_m: float, centre: Flat) -> None:
        self._cells = [[0] * columns for _ in range(_ROWS)]
        self._columns, self._dots_per_m, self._centre = columns, dots_per_m, centre

    def dot(self, point: Flat) -> None:
        column, right = divmod(self._dots(point[0] - self._centre[0]) + self._columns, 2)
        row, down = divmod(self._dots(self._centre[1] - point[1]) + 2 * _ROWS, 4)
        if 0 <= row < _ROWS and 0 <= column < self._columns:
            self._cells[row][column] |= _BITS[down][right]

    def line(self, points: Sequence[Flat]) -> None:
        for (x, y), (to_x, to_y) in pairwise(points):
            steps = self._dots(max(abs(to_x - x), abs(to_y - y))) + 1
            for step in range(steps + 1):
                self.dot((x + (to_x - x) * step / steps, y + (to_y - y) * step / steps))

    def rows(self) -> list[str]:
        return ["".join(chr(_BLANK + cell) if cell else " " for cell in row) for row in self._cells]

    def _dots(self, metres: float) -> int:
        return round(metres * self._dots_per_m)

"""Lines against time, as one SVG with no script. The page's style sheet gives the colours."""

import math
from collections.abc import Iterable

import numpy as np
import pygal
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray

LARGEST = 1e9  # past this a number is garbage, and would flatten the rest


def plot(
    time_s: ArrayLike,
    series: Iterable[ArrayLike],
    least_range: tuple[float, float],
    size: tuple[int, int] = (400, 170),
) -> Markup:
    """Empty where nothing was measured.

    The scale covers `least_range` at any rate, so that noise does not look like motion.
    """
    times, (width, height) = np.asarray(time_s, float), size
    lines = [envelope(times, np.asarray(values, float), width // 2) for values in series]
    shown = [value for line in lines for _, value in line if value is not None]
    if len(shown) < 2:
        return Markup()
    chart = pygal.XY(
        width=width,
        height=height,
        range=(min(*shown, least_range[0]), max(*shown, least_range[1])),
        xrange=(0, max(float(times[-1]), 0.1)),
        margin=4,
        margin_right=14,
        spacing=4,
        min_scale=2,
        max_scale=7,
        show_dots=False,
        show_legend=False,
        allow_interruptions=True,
        js=[],  # the default is fetched from the network
        css=[],
    )
    for line in lines:
        chart.add("", line)
    drawing = chart.render_tree()
    # Only the groups draw. The rest is pygal's script, comments and tooltip.
    drawing[:] = drawing.findall("g")
    return Markup(pygal.etree.etree.tostring(drawing, encoding="unicode"))


def envelope(
    time_s: NDArray[np.float64], values: NDArray[np.float64], buckets: int
) -> list[tuple[float, float | None]]:
    """The lowest and highest of each bucket, so that one late tick in 1,500 still shows."""
    valid = np.abs(values) < LARGEST
    lows, highs = np.where(valid, values, np.inf), np.where(valid, values, -np.inf)
    size = max(1, math.ceil(len(values) / buckets))
    rows = set()
    for start in range(0, len(values), size):
        span = slice(start, start + size)
        rows |= {start + int(lows[span].argmin()), start + int(highs[span].argmax())}
    return [
        (float(time_s[row]), float(values[row]) if valid[row] else None) for row in sorted(rows)
    ]

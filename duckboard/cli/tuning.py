"""The flags that tune one policy, for `load` and `trial`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import click

from duckboard.quantities import MAX_GAIN
from duckboard.slots.tuning import SlotTuning


class FiniteRange(click.FloatRange):
    """NaN compares as being inside every range."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


_FLAGS = {
    "action_scale": (FiniteRange(0, 10), "Radians for an action of 1."),
    "gain": (click.IntRange(0, MAX_GAIN), "The servos' position gain."),
    "legs_lowpass": (FiniteRange(0, 1), "The new action's share in the legs' filter."),
    "head_lowpass": (FiniteRange(0, 1), "The same for the head."),
}

allow_mismatch_option = click.option(
    "--allow-mismatch",
    is_flag=True,
    help="Take a file although it declares another robot, scale, rate or order.",
)


def tuning_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes `tuning`, a SlotTuning."""

    @functools.wraps(command)
    def tuned(**options: Any) -> Any:
        tuning = SlotTuning(**{name: options.pop(name) for name in _FLAGS})
        return command(tuning=tuning, **options)

    for name, (kind, text) in reversed(_FLAGS.items()):
        click.option(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=text)(tuned)
    return tuned

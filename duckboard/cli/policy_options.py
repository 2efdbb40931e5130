"""What the commands that take a policy share: its source, its digest and its tuning."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from duckboard.errors import Fault
from duckboard.quantities import MAX_GAIN
from duckboard.slots.tuning import SlotTuning

if TYPE_CHECKING:
    from duckboard.model.download import Progress
    from duckboard.model.sources import LocalPolicy


def _sha256(_ctx: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise click.BadParameter(f"expected 64 hexadecimal digits, found {text!r}")
    return text and text.strip()


sha256_option = click.option(
    "--sha256", metavar="HEX", callback=_sha256, help="Refuse a model with another SHA-256."
)


def download_progress() -> "Progress":
    """Prints it on stderr."""
    shown: dict[str, int] = {}

    def show(name: str, received: int, size: int | None) -> None:
        """A line for each quarter of a file, or for each MiB where its size is unknown."""
        step = 4 * received // size if size else received >> 20
        if shown.get(name) != step:
            shown[name] = step
            total = f" of {size:,}" if size else ""
            click.echo(f"downloading {name!r}: {received:,}{total} bytes", err=True)

    return show


@contextlib.contextmanager
def open_source(source: str, sha256: str | None = None) -> Iterator["LocalPolicy"]:
    """`local_policy`, with its progress on stderr."""
    from duckboard.model.sources import is_remote, local_policy

    with local_policy(source, sha256, download_progress()) as policy:
        try:
            yield policy
        except Fault as fault:
            # A download's folder is gone by the time that the message is read.
            if is_remote(source):
                fault.message = fault.message.replace(f"{policy.path}: ", f"{policy.origin}: ")
            raise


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
    help="Take a file although it declares another robot, scale, rate or order. On real servos, "
    "another joint order needs the agent's --allow-joint-order instead.",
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

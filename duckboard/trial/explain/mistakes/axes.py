"""The IMU's axes, or the twist's, reversed or swapped."""

import itertools
from collections.abc import Iterator, Sequence

from duckboard.trial.explain.corrections import Correction, Rarity, Rewiring

USUAL, KNOWN, RARE, FAR_FETCHED = Rarity
_IMU_AXES = ("x", "y", "z")
_TWIST_AXES = ("forward (vx)", "sideways (vy)", "turn (vyaw)")
_IN_ORDER = (0, 1, 2)
_FRAME = "in the trunk's frame: x forward, y left, z up"
_SENSORS = {
    "the gyro": (("gyro",), f"export it to take the gyro {_FRAME}"),
    "gravity": (("gravity",), f"export it to take gravity as (0, 0, -1) when upright, {_FRAME}"),
    "the IMU (gyro and gravity)": (
        ("gyro", "gravity"),
        f"the training model's IMU is mounted another way: train or export it {_FRAME}",
    ),
}
_TWIST_FIX = "export it to take the twist as vx forward, vy to the left, vyaw counter-clockwise"


def corrections() -> Iterator[Correction]:
    for order in itertools.permutations(_IN_ORDER):
        for signs in itertools.product((1, -1), repeat=3):
            if order != _IN_ORDER or -1 in signs:
                yield from _with_axes(order, signs)


def _with_axes(order: tuple[int, ...], signs: tuple[int, ...]) -> Iterator[Correction]:
    axes, flips = Rewiring.of(order, signs), signs.count(-1)
    kind = "sign" if order == _IN_ORDER else "axes"
    # One slip, such as a sign or a swap, is likelier than several.
    rarity = RARE if order != _IN_ORDER and flips else KNOWN
    if order == _IN_ORDER and flips != 2:
        rarity = USUAL
    for name, (blocks, fix) in _SENSORS.items():
        change = _words(name, _IMU_AXES, order, signs)
        mounted = len(blocks) == 2 and _is_rotation(order, signs)
        yield Correction(
            f"imu_{kind}",
            change,
            fix,
            min(rarity, KNOWN) if mounted else rarity,
            axes.within(*blocks),
        )
    change = _words("the command", _TWIST_AXES, order, signs)
    if rarity is RARE and order[2] != 2:
        rarity = FAR_FETCHED
    yield Correction(f"command_{kind}", change, _TWIST_FIX, rarity, axes.within("twist command"))


def _is_rotation(order: Sequence[int], signs: Sequence[int]) -> bool:
    swaps = sum(one > other for one, other in itertools.combinations(order, 2))
    return (swaps + signs.count(-1)) % 2 == 0


def _words(name: str, axes: Sequence[str], order: Sequence[int], signs: Sequence[int]) -> str:
    flipped = [axis for axis, sign in zip(axes, signs, strict=True) if sign < 0]
    moved = [axes[place] for place in _IN_ORDER if order[place] != place]
    if not moved:
        along = "" if len(flipped) == 3 else f" for {' and '.join(flipped)}"
        return f"{name} is reversed in sign{along}"
    if len(moved) == 2 and not flipped:
        return f"{name} has {' and '.join(moved)} swapped"
    given = [f"-{axes[n]}" if sign < 0 else axes[n] for n, sign in zip(order, signs, strict=True)]
    return f"{name} has its axes swapped to {', '.join(given)}"

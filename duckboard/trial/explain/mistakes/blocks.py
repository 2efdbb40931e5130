"""The observation's blocks in another order."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from duckboard.robot import OBSERVATION_BLOCKS, OBSERVATION_WIDTH
from duckboard.trial.explain.corrections import Correction, Rarity, Rewiring

USUAL, KNOWN, RARE, FAR_FETCHED = Rarity
Layout = Mapping[str, Sequence[int]]
_ROBOTS = {name: range(OBSERVATION_WIDTH)[span] for name, span in OBSERVATION_BLOCKS.items()}
_GYRO, _GRAVITY, _POSITIONS, _VELOCITIES, _PREVIOUS, _TWIST, _, _ = _ROBOTS
_COMMANDS = "commands"
# Training code has the three commands as one term, or as a term each.
_MERGED = {
    **dict(list(_ROBOTS.items())[:5]),
    _COMMANDS: range(_ROBOTS[_TWIST].start, OBSERVATION_WIDTH),
}
_INTERLEAVED: Layout = {
    **{name: _ROBOTS[name] for name in (_GYRO, _GRAVITY)},
    "each joint's position with its velocity": [
        column
        for pair in zip(_ROBOTS[_POSITIONS], _ROBOTS[_VELOCITIES], strict=True)
        for column in pair
    ],
    **{name: _MERGED[name] for name in (_PREVIOUS, _COMMANDS)},
}
_FIX = f"export it with the observation in the robot's order: {', '.join(_ROBOTS)}"


def corrections() -> Iterator[Correction]:
    for layout, commands in (_MERGED, _COMMANDS), (_ROBOTS, _TWIST):
        names = list(layout)
        for one, other in itertools.combinations(names, 2):
            swapped = [{one: other, other: one}.get(name, name) for name in names]
            alike = len(layout[one]) == len(layout[other])
            change = f"the {one} and {other} blocks of the observation are swapped in order"
            yield from _both_ways(layout, swapped, USUAL if alike else KNOWN, change)
        for start in _habits(commands):
            yield from _both_ways(layout, [*start, *names[len(start) :]], USUAL)
        for name, place in itertools.product(names, range(len(names))):
            moved = [other for other in names if other != name]
            moved.insert(place, name)
            yield from _both_ways(layout, moved, RARE)
    for order in itertools.permutations(_MERGED):
        yield from _both_ways(_MERGED, order, FAR_FETCHED)
    *gait, head, body = _ROBOTS
    for order in itertools.permutations(gait):
        yield from _both_ways(_ROBOTS, [*order, head, body], FAR_FETCHED)
    yield from _both_ways(_INTERLEAVED, list(_INTERLEAVED), KNOWN)


def _habits(commands: str) -> Iterator[tuple[str, ...]]:
    joints = _POSITIONS, _VELOCITIES, _PREVIOUS
    yield _GYRO, _GRAVITY, commands, *joints  # legged_gym, Isaac Lab, MuJoCo Playground
    yield _GRAVITY, _GYRO, commands, *joints
    yield commands, _GYRO, _GRAVITY, *joints
    yield commands, *joints, _GYRO, _GRAVITY
    yield _POSITIONS, _VELOCITIES, _GYRO, _GRAVITY, _PREVIOUS, commands
    # A dict of mjlab's terms, sorted: actions, base_ang_vel, command, joint_pos, ...
    yield _PREVIOUS, _GYRO, commands, _POSITIONS, _VELOCITIES, _GRAVITY


def _both_ways(
    layout: Layout, names: Sequence[str], rarity: Rarity, change: str | None = None
) -> Iterator[Correction]:
    seen = Rewiring.of([column for name in names for column in layout[name]])
    order = f"the order {', '.join(names)}"
    change = change or f"the observation's blocks are put in {order}"
    yield Correction("observation_order", change, _FIX, rarity, seen)
    yield Correction(
        "observation_order",
        f"the observation's blocks are taken back from {order}",
        f"the export reorders the observation the wrong way round; {_FIX}",
        Rarity(min(rarity + 1, FAR_FETCHED)),
        seen.inverse(),
    )

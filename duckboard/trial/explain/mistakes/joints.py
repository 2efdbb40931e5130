"""Joints in another order, or turning the other way."""

import itertools
from collections.abc import Iterator, Sequence

from duckboard import robot
from duckboard.trial.explain.corrections import SAME_ACTIONS, Correction, Rarity, Rewiring

USUAL, KNOWN, RARE, FAR_FETCHED = Rarity
_NAMES = [robot.JOINT_NAMES[joint] for joint in robot.POLICY_JOINTS]
_ALL = range(len(_NAMES))
_LEFT = [joint for joint in _ALL if _NAMES[joint].startswith("left_")]
_RIGHT = [joint for joint in _ALL if _NAMES[joint].startswith("right_")]
_HEAD = [joint for joint in _ALL if joint not in _LEFT + _RIGHT]
_CHAINS = {"left leg": _LEFT, "head": _HEAD, "right leg": _RIGHT}
_PAIRS = list(zip(_LEFT, _RIGHT, strict=True))
_POSITIONS, _VELOCITIES, _PREVIOUS = "joint positions", "joint velocities", "previous action"
# Where a mistake can lie: the words for it, the blocks, the actions too, and how much rarer it is.
_PLACES = (
    ("", (_POSITIONS, _VELOCITIES, _PREVIOUS), True, 0),
    (", in its actions alone", (_PREVIOUS,), True, 1),
    (", in its actions but not in the previous action", (), True, 1),
    (", in the joint positions and velocities alone", (_POSITIONS, _VELOCITIES), False, 1),
    (", in its inputs alone", (_POSITIONS, _VELOCITIES, _PREVIOUS), False, 1),
    (", in all but the previous action", (_POSITIONS, _VELOCITIES), True, 2),
    (", in the joint positions alone", (_POSITIONS,), False, 2),
    (", in the joint velocities alone", (_VELOCITIES,), False, 2),
    (", in the previous action alone", (_PREVIOUS,), False, 2),
)
_ORDER_FIX = f"export it with the joints in the robot's order: {', '.join(_NAMES)}"


def corrections() -> Iterator[Correction]:
    for joints, rarity in _reversed_sets():
        seen = Rewiring.of(_ALL, [-1 if joint in joints else 1 for joint in _ALL])
        names = _listed([_NAMES[joint] for joint in sorted(joints)])
        if len(joints) == len(_ALL):
            names = "all joints"
        change = f"{names} {'is' if len(joints) == 1 else 'are'} reversed in sign"
        fix = f"give {names} the robot's direction of turning, in the training model or the export"
        yield from _in_each_place("joint_sign", change, fix, rarity, seen)
    for words, order, rarity in _orders():
        seen = Rewiring.of(order)
        yield from _in_each_place(
            "joint_order", f"the joints are {words}", _ORDER_FIX, rarity, seen
        )
        yield from _in_each_place(
            "joint_order",
            f"the joints are taken back from being {words}",
            f"the export reorders the joints the wrong way round; {_ORDER_FIX}",
            rarity,
            seen.inverse(),
        )
    for change, swaps, rarity in _swaps():
        order = list(_ALL)
        for one, other in swaps:
            order[one], order[other] = other, one
        yield from _in_each_place("joint_order", change, _ORDER_FIX, rarity, Rewiring.of(order))
    mirror = Rewiring.of(_RIGHT + _HEAD + _LEFT, [1 if joint in _HEAD else -1 for joint in _ALL])
    change = "the left and right legs are swapped and reversed in sign"
    yield from _in_each_place("joint_order", change, _ORDER_FIX, KNOWN, mirror)


def _in_each_place(
    code: str, change: str, fix: str, rarity: Rarity, seen: Rewiring
) -> Iterator[Correction]:
    """`seen` takes the robot's joints to the network's."""
    back = seen.inverse()
    for words, blocks, in_actions, rarer in _PLACES:
        if rarity + rarer <= FAR_FETCHED:
            actions = back if in_actions else SAME_ACTIONS
            yield Correction(
                code, change + words, fix, Rarity(rarity + rarer), seen.within(*blocks), actions
            )


def _reversed_sets() -> Iterator[tuple[Sequence[int], Rarity]]:
    yield from ((joints, USUAL) for joints in (*_PAIRS, _LEFT, _RIGHT, _ALL))
    yield from (([joint], USUAL) for joint in _ALL)
    # The joints that pitch share an axis, so a model's author often turns them together.
    pitching = _LEFT[2:], _RIGHT[2:], _LEFT[2:] + _RIGHT[2:], _HEAD[:2]
    yield from ((joints, KNOWN) for joints in (*pitching, _HEAD, _LEFT + _RIGHT))
    yield from (([*one, *other], RARE) for one, other in itertools.combinations(_PAIRS, 2))
    for leg, count in itertools.product((_LEFT, _RIGHT), (2, 3, 4)):
        yield from ((joints, RARE) for joints in itertools.combinations(leg, count))
    for count in 2, 3:
        yield from ((joints, FAR_FETCHED) for joints in itertools.combinations(_ALL, count))
    # Another model of the robot may have turned any of its axes, the two legs alike.
    groups = [*_PAIRS, *([joint] for joint in _HEAD)]
    for count in range(2, len(groups) + 1):
        for chosen in itertools.combinations(groups, count):
            yield [joint for group in chosen for joint in group], FAR_FETCHED


def _orders() -> Iterator[tuple[str, list[int], Rarity]]:
    for names in itertools.permutations(_CHAINS):
        chains, listed = [_CHAINS[name] for name in names], ", ".join(names)
        rarity = USUAL if names[0] == "left leg" else KNOWN
        by_chain = [joint for chain in chains for joint in chain]
        if by_chain != _RIGHT + _HEAD + _LEFT:  # that is a swap of the legs, and is called so
            words = f"put in order limb by limb, as MuJoCo and Isaac Gym list them ({listed})"
            yield words, by_chain, USUAL
        levels = itertools.zip_longest(*chains)
        by_level = [joint for level in levels for joint in level if joint is not None]
        yield f"put in order breadth first, as Isaac Lab lists them ({listed})", by_level, rarity
    paired = [joint for pair in _PAIRS for joint in pair]
    yield "put in alphabetical order", sorted(_ALL, key=_NAMES.__getitem__), USUAL
    yield "put in order as left and right pairs, then the head", paired + _HEAD, KNOWN
    yield "put in order as the head, then left and right pairs", _HEAD + paired, KNOWN
    yield "put in reverse order", list(reversed(_ALL)), KNOWN
    yield "put in order from each foot up", _LEFT[::-1] + _HEAD + _RIGHT[::-1], KNOWN
    yield "moved along by one place", [*_ALL[1:], 0], RARE
    for places in itertools.permutations(range(len(_LEFT))):
        left, right = ([leg[place] for place in places] for leg in (_LEFT, _RIGHT))
        moved = sum(joint != usual for joint, usual in zip(left, _LEFT, strict=True))
        if moved > 2:  # two are a swap, and are called so
            listed = ", ".join(_NAMES[joint].removeprefix("left_") for joint in left)
            rarity = RARE if moved == 3 else FAR_FETCHED
            yield f"put in order within each leg as {listed}", left + _HEAD + right, rarity


def _swaps() -> Iterator[tuple[str, Sequence[tuple[int, int]], Rarity]]:
    yield "the left and right legs are swapped", _PAIRS, USUAL
    for one, other in itertools.combinations(range(len(_LEFT)), 2):
        names = [_NAMES[_LEFT[place]].removeprefix("left_") for place in (one, other)]
        swaps = [(leg[one], leg[other]) for leg in (_LEFT, _RIGHT)]
        yield f"{_listed(names)} are swapped in both legs", swaps, KNOWN
    for swap in itertools.combinations(_ALL, 2):
        near = swap in _PAIRS or any(set(swap) <= set(chain) for chain in _CHAINS.values())
        names = [_NAMES[joint] for joint in swap]
        yield f"{_listed(names)} are swapped", [swap], KNOWN if near else RARE


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

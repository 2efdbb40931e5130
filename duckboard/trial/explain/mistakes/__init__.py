"""The mistakes that people make between training and a robot, each as the correction for it."""

from duckboard.trial.explain.corrections import SAME_ACTIONS, SAME_INPUTS, Correction
from duckboard.trial.explain.mistakes import axes, blocks, joints, units


def all_corrections(action_scale: float) -> list[Correction]:
    """The usual ones first. Where two come to the same thing, the more usual wording stands."""
    listed = [
        *units.corrections(action_scale),
        *axes.corrections(),
        *joints.corrections(),
        *blocks.corrections(),
    ]
    distinct: dict[bytes, Correction] = {}
    for correction in sorted(listed, key=lambda each: each.rarity):
        distinct.setdefault(correction.key(), correction)
    distinct.pop(SAME_INPUTS.key() + SAME_ACTIONS.key(), None)
    return list(distinct.values())

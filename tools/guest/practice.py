"""The guest with duckboard on it: the vendor's disk, baked as a real card would be."""

from pathlib import Path

from duckboard.bake.recipe import Recipe
from duckboard.config.settings import PolicySettings
from duckboard.policy.synthetic import write_synthetic
from duckboard.slots.plan import plan_slots
from tools.guest.disk import vendor_disk

# Too small on purpose, so that what boots is a partition that bake had to grow.
DATA_MIB = 32


def practice_recipe(bundle: Path, policies: Path, config: Path | None = None) -> Recipe:
    image = vendor_disk(DATA_MIB)
    return Recipe(image, bundle, "zero3", policies, config, body="fake")


def write_synthetic_set(folder: Path) -> Path:
    """A file with random weights for each slot that has a default."""
    plan = plan_slots(PolicySettings(), folder)
    for seed, (default, *_) in enumerate(plan.choices.values()):
        if default.path:
            write_synthetic(default.path, seed=seed)
    return folder

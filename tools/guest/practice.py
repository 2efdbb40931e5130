"""The guest with duckboard on it: the vendor's disk, baked as a real card would be."""

from pathlib import Path

from duckboard.config.settings import PolicySettings
from duckboard.policy.synthetic import write_synthetic
from duckboard.slots.plan import plan_slots
from tools.bake.recipe import Recipe
from tools.guest.disk import vendor_disk

# Too small on purpose, so that what boots is a partition that bake had to grow.
_DATA_MIB = 32
_SPARE_MIB = 700  # for a few more releases


def practice_recipe(bundle: Path, policies: Path, config: Path | None = None) -> Recipe:
    image = vendor_disk(_DATA_MIB)
    return Recipe(image, bundle, "zero3", policies, config, body="fake", spare_mib=_SPARE_MIB)


def write_synthetic_set(folder: Path) -> Path:
    """A file with random weights for each slot that has a default."""
    plan = plan_slots(PolicySettings(), folder)
    for seed, (default, *_) in enumerate(plan.choices.values()):
        if default.path:
            write_synthetic(default.path, seed=seed)
    return folder

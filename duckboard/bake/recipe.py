"""Baking, from start to end. The output appears only once all of it has succeeded."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct, field, structs

from duckboard import paths
from duckboard.bake import SPARE_MIB, robot_files
from duckboard.bake.bundle import unpack_bundle
from duckboard.bake.card import Card
from duckboard.bake.emulator import Emulator, require_arm64
from duckboard.bake.errors import HiddenByMount, NoRoom, UnknownImage
from duckboard.bake.ext4 import Ext4
from duckboard.bake.host_keys import renew_host_keys
from duckboard.bake.identity import forget_identity
from duckboard.bake.image import check_output, copy_in, publish
from duckboard.bake.overlay import add_overlay, replacement
from duckboard.bake.servo_port import free_servo_port
from duckboard.bake.stage import Stage
from duckboard.bake.validation import validate
from duckboard.bake.writing import by_volume, make_room, write
from duckboard.config.layers import read_config
from duckboard.config.settings import SLOTS
from duckboard.files import MIB
from duckboard.release.contents import Kind, read_contents
from duckboard.release.keys import Key

Say = Callable[[str], None]


class Recipe(Struct, frozen=True):
    image: Path
    bundle: Path
    board: str
    policies: Path | None = None
    config: Path | None = None
    overlay: Path | None = None
    trust: tuple[Key, ...] = ()
    body: str | None = None
    spare_mib: int = SPARE_MIB
    root_partition: int | None = None


class Report(Struct):
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    slots: list[dict[str, object]] = field(default_factory=list)


def bake(
    recipe: Recipe, out: Path, emulator: Emulator, say: Say, *, replace: bool = False
) -> Report:
    check_output(out, recipe.image, replace=replace)
    with TemporaryDirectory(prefix="duckboard-bundle-") as scratch:
        bundle = recipe.bundle.resolve()
        if not bundle.is_dir():
            say(f"unpacking {recipe.bundle.name}")
            bundle = unpack_bundle(recipe.bundle, Path(scratch))
        require_arm64(bundle, recipe.bundle)
        return _bake_unpacked(structs.replace(recipe, bundle=bundle), out, emulator, say)


def _bake_unpacked(recipe: Recipe, out: Path, emulator: Emulator, say: Say) -> Report:
    out.parent.mkdir(parents=True, exist_ok=True)
    report = Report()
    with (
        TemporaryDirectory(dir=out.parent.resolve(), prefix=".baking-") as beside,
        TemporaryDirectory(prefix="duckboard-stage-") as staged,
    ):
        draft = Path(beside, "card.img")
        say(f"reading {recipe.image.name}")
        copy_in(recipe.image, draft)
        try:
            card = Card(draft, recipe.root_partition)
            card.mount(partial(replacement, recipe.overlay))
            _fill(Stage(card, Path(staged).resolve()), recipe, emulator, say, report)
        except (HiddenByMount, NoRoom, UnknownImage) as fault:
            fault.path = recipe.image
            raise
        say(f"writing {out.name} and its checksum")
        publish(draft, out)
    return report


def _fill(stage: Stage, recipe: Recipe, emulator: Emulator, say: Say, report: Report) -> None:
    card, bundle, notes, warnings = stage.card, recipe.bundle, report.notes, report.warnings
    state_volume, _ = card.place(card.resolve(paths.STATE_DIR))
    if not isinstance(state_volume, Ext4):
        raise HiddenByMount(
            f"{paths.STATE_DIR} is on {state_volume.partition}, which cannot hold a release",
            expected="ext4, for its links and modes",
            found=str(state_volume.partition),
            fix="bake an image in which that folder is on ext4",
        )
    if recipe.overlay:
        warnings += add_overlay(stage, recipe.overlay)
    robot_files.set_config(stage, recipe.config, recipe.board)
    body = robot_files.set_body(stage, recipe.body)
    config = read_config(None, stage.root)
    if body == "bus":
        config.require_stock_bus()
    else:
        warnings.append(f"the body is {body}, so this card moves no servo")
    warnings += free_servo_port(stage, config.settings.bus.port, recipe.board, notes)
    forget_identity(stage)
    warnings += renew_host_keys(stage, recipe.overlay, notes)
    version = read_contents(Kind.RELEASE, bundle).version
    say(f"laying out release {version}")
    notes += robot_files.add_release(stage, bundle, recipe.trust)
    notes += [f"the card takes updates signed by key {key.id}" for key in recipe.trust]
    if recipe.policies:
        robot_files.add_policies(stage, recipe.policies)

    say(f"validating the slots with the bundle's runtime, on an emulated {emulator.cpu}")
    checked = validate(stage, emulator.duckboard(bundle), config)
    report.slots = [slot for slot in checked["slots"] if slot["path"]]
    report.slots += [skill for skill in checked["skills"] if skill["name"] not in SLOTS]
    warnings += checked["warnings"]

    for volume, changes in by_volume(card, stage.changes()).items():
        spare = recipe.spare_mib * MIB if volume is state_volume else 0
        if isinstance(volume, Ext4) and (grown := make_room(card, volume, changes, spare)):
            notes.append(grown)
        say(f"writing {len(changes)} files to {volume.partition}, and reading them back")
        write(volume, changes)
    notes.append(
        f"installed release {version} for the board {recipe.board} on {state_volume.partition}, "
        f"which has {state_volume.space().available_bytes // MIB} MiB left"
    )

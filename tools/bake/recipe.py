"""Baking, from start to end. The output appears only once all of it has succeeded."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct, field

from duckboard import paths
from duckboard.config.layers import read_config
from duckboard.config.settings import SLOTS
from duckboard.files import MIB
from duckboard.release.contents import Kind, read_contents
from tools.bake import robot_files
from tools.bake.card import Card
from tools.bake.errors import HiddenByMount, NoRoom, UnknownImage
from tools.bake.ext4 import Ext4
from tools.bake.identity import forget_identity
from tools.bake.image import check_output, copy_in, publish
from tools.bake.overlay import add_overlay, replacement
from tools.bake.servo_port import free_servo_port
from tools.bake.stage import Stage
from tools.bake.validation import validate
from tools.bake.writing import by_volume, make_room, write
from tools.bundle.unpack import unpack
from tools.emulation.user_mode import emulator_command
from tools.host.programs import progress

SPARE_MIB = 32


class Recipe(Struct, frozen=True):
    image: Path
    bundle: Path
    board: str
    policies: Path | None = None
    config: Path | None = None
    overlay: Path | None = None
    trust: tuple[Path, ...] = ()
    body: str | None = None
    spare_mib: int = SPARE_MIB
    root_partition: int | None = None


class Report(Struct):
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    slots: list[dict[str, object]] = field(default_factory=list)


def bake(recipe: Recipe, out: Path, *, replace: bool = False) -> Report:
    check_output(out, recipe.image, replace=replace)
    bundle = unpack(recipe.bundle)
    emulator_command(bundle)  # refuses another architecture, before the slow steps
    out.parent.mkdir(parents=True, exist_ok=True)
    report = Report()
    with (
        TemporaryDirectory(dir=out.parent.resolve(), prefix=".baking-") as beside,
        TemporaryDirectory(prefix="duckboard-stage-") as staged,
    ):
        draft = Path(beside, "card.img")
        progress(f"reading {recipe.image.name}")
        copy_in(recipe.image, draft)
        try:
            card = Card(draft, recipe.root_partition)
            card.mount(partial(replacement, recipe.overlay))
            _fill(Stage(card, Path(staged).resolve()), recipe, bundle, report)
        except (HiddenByMount, NoRoom, UnknownImage) as fault:
            fault.path = recipe.image
            raise
        progress(f"writing {out.name} and its checksum")
        publish(draft, out)
    return report


def _fill(stage: Stage, recipe: Recipe, bundle: Path, report: Report) -> None:
    card, notes, warnings = stage.card, report.notes, report.warnings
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
    warnings += forget_identity(stage)
    version = read_contents(Kind.RELEASE, bundle).version
    progress(f"laying out release {version}")
    notes += robot_files.add_release(stage, bundle, recipe.trust)
    if recipe.policies:
        robot_files.add_policies(stage, recipe.policies)

    progress("validating the slots with the bundle's runtime, on an emulated Cortex-A55")
    checked = validate(stage, bundle, config)
    report.slots = [slot for slot in checked["slots"] if slot["path"]]
    report.slots += [skill for skill in checked["skills"] if skill["name"] not in SLOTS]
    warnings += checked["warnings"]

    for volume, changes in by_volume(card, stage.changes()).items():
        spare = recipe.spare_mib * MIB if volume is state_volume else 0
        if isinstance(volume, Ext4) and (grown := make_room(card, volume, changes, spare)):
            notes.append(grown)
        progress(f"writing {len(changes)} files to {volume.partition}, and reading them back")
        write(volume, changes)
    notes.append(
        f"installed release {version} for the board {recipe.board} on {state_volume.partition}, "
        f"which has {state_volume.space().free_bytes // MIB} MiB left"
    )

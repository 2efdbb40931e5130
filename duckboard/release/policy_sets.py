"""Makes a folder of policies into a set, which travels and installs as a release does."""

import contextlib
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from duckboard.config.settings import PolicySettings
from duckboard.model.file import read_model
from duckboard.model.manifest import MANIFEST_NAME, read_manifest
from duckboard.paths import Root
from duckboard.release.contents import Kind, file_digest, set_index
from duckboard.release.errors import FailedValidation, UnusedSet
from duckboard.release.payload import from_folder
from duckboard.release.version_store import VersionStore
from duckboard.slots.plan import plan_slots


def policies_of_set(folder: Path) -> list[Path]:
    """Each .onnx file in `folder`, and each file that its manifest lists."""
    manifest = read_manifest(folder)
    policies = {path for path in folder.iterdir() if path.suffix.lower() == ".onnx"}
    policies |= {folder / entry.file for entry in manifest.entries} if manifest else set()
    if not policies:
        raise FailedValidation(
            "holds no policy",
            expected="the .onnx files of a set, and its manifest.json",
            found="no .onnx file",
            fix="give the folder that holds the policies",
            path=folder,
        )
    return sorted(policies)


def files_of_set(folder: Path) -> list[Path]:
    """The policies and what they need. A training run's folder holds much else."""
    policies = policies_of_set(folder)
    files = {folder / name for policy in policies for name in read_model(policy).side_files}
    if read_manifest(folder):
        files.add(folder / MANIFEST_NAME)
    return sorted(files.union(policies))


@contextlib.contextmanager
def staged_set(folder: Path, files: Iterable[Path], version: str) -> Iterator[Path]:
    """A temporary folder with plain copies of `files`, and the `set.json` that lists them."""
    with tempfile.TemporaryDirectory() as temporary:
        staged = Path(temporary, f"policies-{version}")
        digests = {}
        for file in files:
            name = file.relative_to(folder)
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            digests[name.as_posix()] = file_digest(shutil.copyfile(file, staged / name))
        (staged / Kind.POLICIES.index_name).write_bytes(set_index(version, digests))
        yield staged


def require_a_used_file(folder: Path, files: Collection[Path], policy: PolicySettings) -> None:
    """Refuse a set from which a robot with these settings would run nothing, in either mode."""
    plans = [plan_slots(replace(policy, mode=mode), folder) for mode in ("walk", "roller")]
    choices = (choice for plan in plans for tried in plan.choices.values() for choice in tried)
    wanted = {choice.path for choice in choices if choice.path and choice.path.parent == folder}
    if wanted.isdisjoint(files):
        raise UnusedSet(
            "holds no file that a robot would use",
            expected=f"a slot's file: {', '.join(sorted(path.name for path in wanted))}",
            found=", ".join(path.name for path in files),
            fix="rename the files; or, if the robots' config names them, give it with --config",
            path=folder,
        )


def lay_policy_set(root: Path, folder: Path, version: str = "0") -> None:
    """Make the files in `folder` the current set of the system in `root`, with no validation."""
    store = VersionStore.of(Kind.POLICIES, Root(root.resolve()))
    index = folder / Kind.POLICIES.index_name
    files = [path for path in folder.rglob("*") if path.is_file() and path != index]
    with staged_set(folder, files, version) as staged:
        store.point("current", store.add(from_folder(Kind.POLICIES, staged)))

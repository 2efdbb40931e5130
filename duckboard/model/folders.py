"""From a path that a person gave to the model files that it stands for."""

import os
from pathlib import Path

from duckboard.model.errors import SeveralPolicies
from duckboard.model.manifest import MANIFEST_NAME, ManifestFault, read_manifest
from duckboard.paths import LIVE, Root

_MOST_CHECKPOINTS, _MOST_FOLDERS = 1000, 50_000


def policy_files(path: Path, root: Root = LIVE) -> list[Path]:
    """A file stands for itself; a folder, or its manifest, for the files that this lists."""
    if path.name == MANIFEST_NAME:
        path = path.parent
    elif not os.path.isdir(root.locate(path)):
        return [path]
    manifest = read_manifest(path, root)
    models = models_in(path, root)
    if len(models) == 1 and not (manifest and manifest.is_set):
        return models
    if manifest is None:
        raise ManifestFault(
            f"is a folder with no {MANIFEST_NAME}",
            expected=f"a model, a folder with one, or a folder whose {MANIFEST_NAME} lists models",
            found=f"no {MANIFEST_NAME}, and {len(models)} .onnx files",
            fix=f"name the models themselves, as in {path / '*.onnx'}",
            path=path,
        )
    if not manifest.entries:
        raise ManifestFault(
            "lists no policy",
            expected="entries under `policies`, each with a plain `file` name",
            found=str(manifest.warnings[0]) if manifest.warnings else "an empty list",
            fix="correct the manifest, or fetch it again",
            path=manifest.path,
        )
    return [path / name for name in dict.fromkeys(entry.file for entry in manifest.entries)]


def single_policy(path: Path) -> Path:
    """A file stands for itself, and a folder for the one policy in it."""
    has_manifest = os.path.lexists(path / MANIFEST_NAME)
    files = ([] if has_manifest else models_in(path, LIVE)) or policy_files(path)
    if len(files) > 1:
        names = ", ".join(file.name for file in files[:20])
        raise SeveralPolicies(
            f"holds {len(files)} models: {names}",
            expected="one model",
            found=names,
            fix=f"name one, as in {files[0]}",
            path=path,
        )
    return files[0]


def checkpoints(path: Path) -> list[Path]:
    """The models in a folder, at any depth. Hidden folders, such as a `.venv`, are passed over."""
    found: list[Path] = []
    visited: set[str] = set()
    for folder, below, _ in os.walk(path, followlinks=True):
        # A link such as `latest` leads to a run that is there already, or back up the tree.
        if (real := os.path.realpath(folder)) in visited:
            below.clear()
            continue
        visited.add(real)
        below[:] = sorted(
            (name for name in below if not name.startswith(".")),
            key=lambda name: (os.path.islink(Path(folder, name)), name),
        )
        found += (file for file in models_in(Path(folder), LIVE) if not file.is_dir())
        if len(found) > _MOST_CHECKPOINTS or len(visited) > _MOST_FOLDERS:
            raise SeveralPolicies(
                "holds too much to try in one run",
                expected=f"up to {_MOST_CHECKPOINTS:,} models, in up to {_MOST_FOLDERS:,} folders",
                found=f"{len(found):,} models in its first {len(visited):,} folders",
                fix="name a folder further down, or the models themselves",
                path=path,
            )
    return found or policy_files(path)


def models_in(folder: Path, root: Root) -> list[Path]:
    try:
        names = sorted(os.listdir(root.locate(folder)))
    except (OSError, ValueError):
        return []
    # macOS leaves a hidden `._NAME.onnx` beside each file that it copies to a card.
    return [folder / n for n in names if n.lower().endswith(".onnx") and not n.startswith(".")]

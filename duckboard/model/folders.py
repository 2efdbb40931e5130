"""From a path that a person gave to the model files that it stands for."""

import os
from pathlib import Path

from duckboard.model.manifest import MANIFEST_NAME, ManifestFault, read_manifest
from duckboard.paths import LIVE, Root


def policy_files(path: Path, root: Root = LIVE) -> list[Path]:
    """A file stands for itself; a folder, or its manifest, for the files that this lists."""
    if path.name == MANIFEST_NAME:
        path = path.parent
    elif not os.path.isdir(root.locate(path)):
        return [path]
    manifest = read_manifest(path, root)
    if manifest is None:
        raise ManifestFault(
            f"is a folder with no {MANIFEST_NAME}",
            expected=f"a model, or a folder whose {MANIFEST_NAME} lists models",
            found=f"no {MANIFEST_NAME}",
            fix=f"name the models themselves, as in {path / '*.onnx'}",
            path=path,
        )
    if not manifest.entries:
        raise ManifestFault(
            "lists no policy",
            expected="entries under `policies`, each with a plain `file` name",
            found=manifest.warnings[0] if manifest.warnings else "an empty list",
            fix="correct the manifest, or fetch it again",
            path=manifest.path,
        )
    return [path / name for name in dict.fromkeys(entry.file for entry in manifest.entries)]

"""The last steps on an OCI layout, which buildah cannot take."""

import hashlib
import json
import tarfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tools.bundle.archive import MODIFIED

Json = dict[str, Any]


def add_health_check(layout: Path, check: Mapping[str, object]) -> None:
    """Record `check` in each image, where Docker's own builder does. buildah's export drops it."""

    def edit_config(config: Json) -> None:
        config["config"]["Healthcheck"] = check

    def edit_image(image: Json) -> None:
        _edit_blob(layout, image["config"], edit_config)

    def edit_images(images: Json) -> None:
        for descriptor in images["manifests"]:
            _edit_blob(layout, descriptor, edit_image)

    index = json.loads((layout / "index.json").read_bytes())
    _edit_blob(layout, index["manifests"][0], edit_images)
    (layout / "index.json").write_text(json.dumps(index))


def pack(layout: Path, archive: Path) -> None:
    def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        entry.mtime, entry.mode = MODIFIED, 0o755 if entry.isdir() else 0o644
        return entry

    with tarfile.open(archive, "w") as tar:
        for path in sorted(layout.iterdir()):
            tar.add(path, path.name, filter=anonymous)


def _edit_blob(layout: Path, descriptor: Json, edit: Callable[[Json], None]) -> None:
    """A blob is named by its digest, so an edit renames it and changes what points to it."""
    old = layout / "blobs" / descriptor["digest"].replace(":", "/")
    document = json.loads(old.read_bytes())
    edit(document)
    content = json.dumps(document).encode()
    digest = hashlib.sha256(content).hexdigest()
    old.unlink()
    old.with_name(digest).write_bytes(content)
    descriptor.update(digest=f"sha256:{digest}", size=len(content))

"""Drives buildah through docker-arm64/Dockerfile, once for each architecture."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from duckboard import __version__
from tools.bundle.archive import MODIFIED
from tools.bundle.build import cached_bundle
from tools.bundle.layout import MACHINES
from tools.bundle.project import revision
from tools.bundle.recent import cached_recent
from tools.host.cache import CHECKOUT
from tools.host.programs import progress, require, run
from tools.image import oci

RECIPE = CHECKOUT / "docker-arm64"
NAME = f"duckboard:{__version__}"


def cached_image() -> Path:
    """The OCI archive of this checkout as it is now."""
    require("buildah")
    bundles = [cached_bundle(arch) for arch in MACHINES]
    archive = f"duckboard-{__version__}-oci.tar"

    def fill(folder: Path) -> None:
        with TemporaryDirectory(dir=folder) as scratch:
            oci.pack(_build_layout(bundles, Path(scratch)), folder / archive)

    recipe = sorted([*RECIPE.iterdir(), *Path(__file__).parent.glob("*.py")])
    inputs = [*map(str, bundles), *(path.read_text() for path in recipe)]
    return cached_recent("image", inputs, fill) / archive


def _build_layout(bundles: list[Path], scratch: Path) -> Path:
    context, layout = scratch / "context", scratch / "layout"
    shutil.copytree(RECIPE, context / RECIPE.name)
    (context / "dist").mkdir()
    for bundle in bundles:
        shutil.copy(bundle, context / "dist")

    # A store of its own leaves the user's images alone, and vfs works on any file system.
    with TemporaryDirectory() as state:  # buildah refuses a long path for this one
        store = ("--root", scratch / "store", "--runroot", state, "--storage-driver", "vfs")
        buildah = (require("buildah"), *store)
        try:
            for arch in MACHINES:
                progress(f"building the image for linux/{arch}")
                image = run(
                    *(*buildah, "bud", "--quiet", "--pull-never", "--isolation", "chroot"),
                    *("--format", "docker", "--timestamp", str(MODIFIED)),  # keeps HEALTHCHECK
                    *("--platform", f"linux/{arch}", "--manifest", "both"),
                    *("--build-arg", f"VERSION={__version__}"),
                    *("--build-arg", f"REVISION={revision()}"),
                    *("--file", context / RECIPE.name / "Dockerfile", context),
                ).strip()
            progress("exporting both images")
            run(*buildah, "manifest", "push", "--all", "both", f"oci:{layout}:{NAME}")
            built = json.loads(run(*buildah, "inspect", "--type", "image", image))
        finally:
            # Without root, only buildah may delete the files that belong to the image's user.
            run(*buildah, "rmi", "--all", "--force")
    oci.add_health_check(layout, built["Docker"]["config"]["Healthcheck"])
    return layout

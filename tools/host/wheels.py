"""Pinned Python packages that must stay out of the development environment."""

import sys
from pathlib import Path

from tools.host.cache import CHECKOUT, cached
from tools.host.programs import progress, run


def install_pinned(name: str, *uv_options: str) -> Path:
    """A folder for PYTHONPATH that holds exactly `requirements/NAME.txt`."""
    requirements = CHECKOUT / "requirements" / f"{name}.txt"

    def install(folder: Path) -> None:
        progress(f"installing requirements/{name}.txt")
        run(
            *(sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable),
            *("--require-hashes", "--no-deps", "--target", folder, "-r", requirements),
            *uv_options,
        )

    return cached(f"wheels-{name}", [requirements.read_bytes(), sys.version, *uv_options], install)

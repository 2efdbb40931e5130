"""How to start another Python like this one, and whether this one is a bundle's."""

import functools
import json
import os
import sys
from pathlib import Path

# Set by `python -m tools emulate`: a kernel without binfmt_misc cannot start an ARM64 child itself.
EMULATOR_VARIABLE = "DUCKBOARD_EMULATOR"


@functools.cache
def bundle_root() -> Path | None:
    """The release that this process runs from. It stays so when `current` is switched."""
    root = Path(sys.prefix)
    return root if (root / "bundle.json").is_file() else None


def python_command() -> list[str]:
    """Arguments that start this Python again. They need no shell."""
    root = bundle_root()
    if root is None:
        return [sys.executable]
    emulator = os.environ.get(EMULATOR_VARIABLE)
    return [emulator, *bundled_python(root)] if emulator else bundled_python(root)


def duckboard_command() -> list[str]:
    root = bundle_root()
    return [f"{root}/bin/duckboard"] if root else [sys.executable, "-m", "duckboard"]


def bundled_python(root: Path) -> list[str]:
    """What the launcher `bin/python` of the bundle at `root` executes."""
    return [
        *(f"{root}/lib/ld.so", "--inhibit-cache", "--library-path", "$ORIGIN/../lib"),
        *("--argv0", f"{root}/bin/python", f"{root}/libexec/python", "-I", "-B", "-X", "utf8"),
    ]


def bundle_revision() -> str | None:
    """The commit that this release was built from."""
    root = bundle_root()
    return json.loads((root / "bundle.json").read_bytes()).get("revision") if root else None

"""MuJoCo, imported when it is first needed."""

import functools
import hashlib
import os
from importlib import metadata
from typing import Any

from duckboard import __version__
from duckboard.bodies.twin import servo
from duckboard.bodies.twin.figures import NOMINAL
from duckboard.errors import InstallationFault
from duckboard.robot import links


@functools.cache
def engine() -> Any:
    # The twin draws nothing, and a graphics library that is named but absent would stop the import.
    os.environ["MUJOCO_GL"] = "disable"
    try:
        import mujoco
        import mujoco.batch

        # By default a warning is printed, and written to a file in the working directory.
        mujoco.set_mju_user_warning(lambda text: None)
    except (ImportError, OSError, AttributeError) as error:
        raise InstallationFault(
            f"the twin needs MuJoCo, which cannot be imported: {error}",
            expected="the package mujoco-core, 4.2 or newer",
            found=str(error),
            fix="run `pip install 'mujoco-core>=4.2'`, or install duckboard's bundle again",
        ) from error
    return mujoco


@functools.cache
def fingerprint() -> str:
    """Changes when the twin does, so that a verdict is not kept past it. Imports no MuJoCo."""
    try:
        version = metadata.version("mujoco-core")
    except metadata.PackageNotFoundError:
        version = None
    tables = vars(links) | vars(servo)
    figures = [value for name, value in tables.items() if name.isupper()]
    return hashlib.sha256(repr((__version__, version, figures, NOMINAL)).encode()).hexdigest()[:16]

"""duckboard installed far from the checkout, as a user has it."""

import os
import subprocess
import sys

from duckboard import __version__
from tests.support.commands import CHECKOUT
from tools.host.programs import run


def built_wheel(folder):
    pip = (sys.executable, "-m", "pip")
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, CHECKOUT)
    return folder / f"duckboard-{__version__}-py3-none-any.whl"


def install_package(source, folder):
    """Into a fresh environment. Returns its folder of programs."""
    programs = folder / "environment/bin"
    pins = CHECKOUT / "requirements/runtime.txt"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    # The pins only choose versions: what gets installed is what the package itself asks for.
    run(
        *(sys.executable, "-m", "uv", "pip", "install", "--python", programs / "python", source),
        *("--constraints", pins, "--build-constraints", pins),
    )
    return programs


def run_installed(path, home, *command):
    """In `home`, with only the folders `path` on PATH and none of our variables."""
    bare = {"PATH": os.pathsep.join(map(str, path)), "HOME": str(home)}
    return subprocess.run(command, cwd=home, env=bare, input="", capture_output=True, text=True)

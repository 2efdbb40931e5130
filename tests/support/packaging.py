"""duckboard as pip installs it, far from the checkout."""

import sys

from duckboard import __version__
from tests.support.commands import CHECKOUT
from tools.host.programs import run


def built_wheel(folder):
    pip = (sys.executable, "-m", "pip")
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, CHECKOUT)
    return folder / f"duckboard-{__version__}-py3-none-any.whl"


def git_url(_folder):
    return f"git+{CHECKOUT.as_uri()}"


def installed_from(source, folder):
    """Returns the new environment's folder of programs."""
    programs = folder / "environment/bin"
    pins = CHECKOUT / "requirements/runtime.txt"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    # The pins only choose versions: what gets installed is what the package itself asks for.
    run(
        *(sys.executable, "-m", "uv", "pip", "install", "--python", programs / "python"),
        *(source(folder), "--constraints", pins, "--build-constraints", pins),
    )
    return programs

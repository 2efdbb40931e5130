"""duckboard as a Python package, installed far from the checkout."""

import subprocess
import sys

import pytest

from duckboard import __version__
from tests.support.commands import CHECKOUT
from tools.host.programs import run

UV = (sys.executable, "-m", "uv")


def built_wheel(folder):
    pip = (sys.executable, "-m", "pip")
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, CHECKOUT)
    return folder / f"duckboard-{__version__}-py3-none-any.whl"


def git_url(_folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_demo_runs_from_a_fresh_environment(source, tmp_path):
    programs = tmp_path / "environment/bin"
    pins = CHECKOUT / "requirements/runtime.txt"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    # The pins only choose versions: what gets installed is what the package itself asks for.
    run(
        *(*UV, "pip", "install", "--python", programs / "python", source(tmp_path)),
        *("--constraints", pins, "--build-constraints", pins),
    )

    def installed(*command):
        bare = {"PATH": str(programs), "HOME": str(tmp_path)}
        done = subprocess.run(command, cwd=tmp_path, env=bare, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    where = installed("python", "-c", "import duckboard; print(duckboard.__file__)")
    assert where.startswith(str(programs.parent))
    assert "rehearse" in installed("duckboard", "--help")  # which imports every command
    assert "observation width is 51, expected 61" in installed("duckboard", "demo")

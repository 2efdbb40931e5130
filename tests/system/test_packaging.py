"""duckboard as a Python package, installed far from the checkout."""

import subprocess

import pytest

from tests.support.packaging import built_wheel, git_url, installed_from


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_demo_runs_from_a_fresh_environment(source, tmp_path):
    programs = installed_from(source, tmp_path)

    def installed(*command):
        bare = {"PATH": str(programs), "HOME": str(tmp_path)}
        done = subprocess.run(command, cwd=tmp_path, env=bare, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    where = installed("python", "-c", "import duckboard; print(duckboard.__file__)")
    assert where.startswith(str(programs.parent))
    assert "rehearse" in installed("duckboard", "--help")  # which imports every command
    assert "observation width is 51, expected 61" in installed("duckboard", "demo")

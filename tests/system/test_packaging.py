"""duckboard as a Python package, installed far from the checkout."""

from pathlib import Path

import pytest

from tests.support.commands import CHECKOUT
from tests.support.fleet import PLAYBOOKS
from tests.support.package import built_wheel, install_package, run_installed


def git_url(_folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_demo_runs_from_a_fresh_environment(source, tmp_path):
    programs = install_package(source(tmp_path), tmp_path)

    def installed(*command):
        done = run_installed([programs], tmp_path, *command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    where = installed("python", "-c", "import duckboard; print(duckboard.__file__)")
    assert where.startswith(str(programs.parent))
    assert "rehearse" in installed("duckboard", "--help")  # which imports every command
    assert "observation width is 51, expected 61" in installed("duckboard", "demo")

    playbooks = Path(installed("duckboard", "playbooks").strip())
    assert playbooks.is_relative_to(programs.parent)
    assert playbook_files(playbooks) == playbook_files(PLAYBOOKS)


def playbook_files(folder):
    return {
        path.relative_to(folder) for path in folder.rglob("*") if path.suffix in (".yml", ".py")
    }

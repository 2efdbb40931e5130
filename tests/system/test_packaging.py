"""duckboard as a Python package, installed far from the checkout."""

from pathlib import Path

import pytest

from tests.support.commands import CHECKOUT
from tests.support.fleet import PLAYBOOKS
from tests.support.package import built_wheel, install_package, run_installed
from tools.host.programs import run

PACKAGE = CHECKOUT / "duckboard"


def source_files(source):
    """A wheel is built from the working tree, and a git URL gives the last commit."""
    committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", cwd=PACKAGE).splitlines()
    assert "policy/practice.npy" in committed
    return [name for name in committed if source is git_url or (PACKAGE / name).exists()]


def git_url(_folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_a_fresh_environment_gets_the_whole_package(source, tmp_path):
    """test_demo.py runs the demo from such an environment."""
    programs = install_package(source(tmp_path), tmp_path)

    def installed(*command):
        done = run_installed([programs], tmp_path, *command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    where = installed("python", "-c", "import duckboard; print(duckboard.__file__)")
    assert where.startswith(str(programs.parent))
    assert "rehearse" in installed("duckboard", "--help")  # which imports every command
    package = Path(where.strip()).parent
    assert [name for name in source_files(source) if not (package / name).is_file()] == []

    playbooks = Path(installed("duckboard", "playbooks").strip())
    assert playbooks.is_relative_to(programs.parent)
    assert playbook_files(playbooks) == playbook_files(PLAYBOOKS)


def playbook_files(folder):
    return {
        path.relative_to(folder) for path in folder.rglob("*") if path.suffix in (".yml", ".py")
    }

import os

import pytest

from duckboard.policy.gate import Gate


@pytest.fixture(scope="session")
def gate():
    """Its timeout only guards against a hang."""
    with Gate(timeout_s=120) as gate:
        gate.runtime()  # now, before a test changes the environment
        yield gate


@pytest.fixture
def model(tmp_path):
    """Where a test writes its model."""
    return tmp_path / "policy" / "walk.onnx"


@pytest.fixture
def at_startup(tmp_path, monkeypatch):
    """Has every Python that the test starts run some code first."""

    def install(code):
        folder = tmp_path / "site"
        folder.mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        return folder

    return install

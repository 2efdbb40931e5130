"""`doctor` and `report`, run from a release in which one file is cut short."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import pytest

from tests.support.reports import unpacked

# A bundle's Python has the release as its prefix. This one is told so once it has started.
FROM_RELEASE = """
import sys
sys.prefix = sys.argv.pop(1)
from duckboard import interpreter
interpreter.python_command = lambda: [sys.executable]
from duckboard.cli.main import main
main()
"""


def damaged_release(folder, package, pattern):
    """Links to a package's files, but for one that is a copy cut to a third."""
    site = Path(numpy.__file__).parents[1]
    for name in (package, f"{package}.libs"):
        if (site / name).exists():
            link = shutil.copy if name.endswith(".libs") else os.symlink
            shutil.copytree(site / name, folder / name, copy_function=link)
    # The loader finds a module's libraries from where the module really is.
    for module in folder.glob("numpy/_core/_multiarray_umath*.so"):
        content = module.read_bytes()
        module.unlink()
        module.write_bytes(content)
    file = next(folder.glob(pattern))
    content, name = file.read_bytes(), str(file.relative_to(folder))
    file.unlink()
    file.write_bytes(content[: len(content) // 3])
    index = {"format": 1, "version": "1.0", "files": {name: hashlib.sha256(content).hexdigest()}}
    (folder / "bundle.json").write_text(json.dumps(index))
    return name


@pytest.mark.parametrize(
    ("package", "pattern"),
    [("numpy", "numpy.libs/*openblas*"), ("jinja2", "jinja2/environment.py")],
)
def test_report_and_doctor_name_the_file(tmp_path, socket_path, package, pattern):
    release = tmp_path / "release"
    name = damaged_release(release, package, pattern)

    def run(*words):
        places = ["--socket", socket_path, "--state-dir", tmp_path, "--policy-dir", tmp_path]
        command = [sys.executable, "-B", "-c", FROM_RELEASE, release, *words, *places]
        env = {**os.environ, "PYTHONPATH": str(release)}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    doctor = run("doctor", "--json")
    assert (doctor.returncode, "Traceback" in doctor.stderr) == (3, False), doctor.stderr
    assert name in doctor.stdout
    report = run("report", "--out", tmp_path / "report.tar.gz")
    assert report.returncode == 0, report.stderr
    files = unpacked((tmp_path / "report.tar.gz").read_bytes())
    assert name in files["report.html"].decode()
    assert name in files["findings.json"].decode()

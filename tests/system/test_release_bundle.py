"""The real bundle in a folder: install.sh under busybox, the units, and its own minisign."""

import json
import shutil
import subprocess

import pytest

from duckboard import __version__
from duckboard.policy.synthetic import write_synthetic
from tests.support.commands import CHECKOUT
from tests.support.commands import duckboard as on_the_laptop
from tests.support.interruptions import forked, mount_small_disk
from tests.support.releases import ARCH, STATE, Signer, stand_in_bundle, stock_root, tree, units_in
from tools.bundle.build import unpacked_bundle
from tools.host.programs import require

MANIFEST = '{"policies": [{"file": "velstand.onnx"}]}'
DEFAULT_FILES = ("velstand.onnx", "alpha_sitstand.onnx", "alpha_ground_pick.onnx")


@pytest.fixture(scope="module")
def busybox(tmp_path_factory):
    """Runs a command with nothing but busybox on PATH."""
    folder = tmp_path_factory.mktemp("busybox")
    subprocess.run([require("busybox"), "--install", "-s", folder], check=True)
    return lambda *words: subprocess.run(
        words, env={"PATH": str(folder)}, capture_output=True, text=True, cwd="/"
    )


def test_busybox_installs_and_the_bundle_then_updates_its_policies(busybox, tmp_path):
    root, signer = stock_root(tmp_path / "a robot"), Signer(tmp_path / "keys")
    script = ("sh", unpacked_bundle(ARCH) / "install.sh", "--trust", signer.public)

    def run(*words):
        done = busybox(*words, "--root", root, "--json")
        answer = json.loads(done.stdout)
        assert done.returncode == (0 if answer["ok"] else 1), done.stderr
        return answer

    def duckboard(*words):
        return run(root / STATE / "current/bin/duckboard", *words)

    def packed(version, names):
        folder = tmp_path / version
        folder.mkdir()
        (folder / "manifest.json").write_text(MANIFEST)
        for name in names:
            write_synthetic(folder / name, marked=False)
        assert (
            on_the_laptop(
                "release", "pack", folder, "--version", version, "--out", tmp_path
            ).returncode
            == 0
        )
        return signer.sign(tmp_path / f"policies-{version}.tar.gz")

    first = run(*script)
    assert (first["changed"], first["version"], first["daemon"]) == (True, __version__, "robotd")
    assert not run(*script)["changed"]
    assert "velstand.onnx" in duckboard("service", "take-over")["error"]["message"]
    assert duckboard("release", "install", packed("1", DEFAULT_FILES))["outcome"] == "installed"
    assert duckboard("service", "take-over")["daemon"] == "duckboard"
    incomplete = duckboard("release", "install", packed("2", DEFAULT_FILES[:2]))
    assert "alpha_ground_pick.onnx" in incomplete["error"]["message"]
    assert incomplete["policies"]["current"] == "1"
    assert duckboard("service", "uninstall")["changed"]
    assert not (root / STATE / "releases").exists()


def test_install_sh_refuses_another_architecture_before_running_any_of_it(busybox, tmp_path):
    bundle = stand_in_bundle(tmp_path, "1.0.0", arch="riscv64")
    done = busybox("sh", shutil.copy(CHECKOUT / "deploy/install.sh", bundle), "--root", tmp_path)
    assert done.returncode == 1
    assert f"expected: {ARCH}\n  found:    riscv64" in done.stderr


def test_install_sh_refuses_a_disk_that_is_too_small(busybox, tmp_path, tmp_path_factory):
    script = unpacked_bundle(ARCH) / "install.sh"
    key = Signer(tmp_path_factory.mktemp("keys")).public

    def install():
        mount_small_disk(tmp_path, "size=20m")
        done = busybox("sh", script, "--root", tmp_path, "--trust", key)
        assert (done.returncode, list(tree(tmp_path))) == (1, [f"{STATE}/trusted_keys/{key.name}"])
        assert "not enough free space" in done.stderr

    assert forked(install) == 0


def test_systemd_accepts_the_units(tmp_path):
    analyze = require("systemd-analyze", "systemd")
    for unit in units_in(CHECKOUT):
        text = unit.read_text().replace(f"/{STATE}/current", str(unpacked_bundle(ARCH)))
        (tmp_path / unit.name).write_text(text)
    done = subprocess.run([analyze, "verify", *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stderr.splitlines() if "duckboard" in line] == []

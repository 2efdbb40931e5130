"""An install is killed at each of its steps, and finds the disk really full at each of them."""

import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from duckboard.paths import Root
from duckboard.policy.synthetic import write_synthetic
from duckboard.release import validation
from duckboard.release.contents import Kind
from duckboard.release.history import read_history
from duckboard.release.installer import lay_release
from duckboard.release.keys import read_key
from duckboard.release.policy_sets import lay_policy_set, staged_set
from duckboard.release.version_store import VersionStore
from tests.support.interruptions import fill, forked, kill, mount_small_disk, run_with
from tests.support.releases import (
    ARCH,
    STATE,
    Signer,
    archive_of,
    derived_bundle,
    stand_in_bundle,
    stock_root,
    tree,
)
from tools.bundle.build import unpacked_bundle

OWNERS_FILES = ("etc/robot", "var/lib/robot/robotd.toml", "var/lib/robot/policies")
each_accident = pytest.mark.parametrize("accident", [kill, fill])


@dataclass
class Attempt:
    template: Path
    disk: Path
    words: list
    kind: Kind
    versions: tuple

    def __post_init__(self):
        self.root = self.disk / "root"
        self.store = VersionStore.of(self.kind, Root(self.root))

    def reset(self):
        subprocess.run(["find", self.disk, "-mindepth", "1", "-delete"], check=True)
        subprocess.run(["cp", "-dR", "--preserve=mode", self.template, self.root], check=True)

    def run(self, before_step=lambda *_: None):
        return run_with([*self.words, "--root", self.root], before_step)

    def steps(self):
        self.reset()
        listing = self.disk.with_name("steps")
        with listing.open("w", buffering=1) as file:
            assert self.run(lambda _, step: print(repr(step), file=file)) == 0
        return listing.read_text().splitlines()

    def owners_files(self):
        return {name: v for name, v in tree(self.root).items() if name.startswith(OWNERS_FILES)}

    def assert_whole(self):
        version = self.store.version(self.store.current)
        assert version in self.versions
        if version is not None:
            assert self.store.holds(self.store.current, self.store.contents(self.store.current))
            subprocess.run([self.root / STATE / "current/bin/duckboard", "--version"], check=True)
        return version

    def survive(self, accident, step):
        """Returns the exit code, and the version that was current afterwards."""
        self.reset()
        before = self.owners_files()
        code = self.run(lambda number, _: number == step and accident(self.disk))
        version = self.assert_whole()
        if accident is kill:
            assert code == -signal.SIGKILL
        else:
            assert code in (0, 1)
            assert version == self.versions[code == 0] or self.versions[0] is None
            shutil.rmtree(self.disk / "filler")
        assert self.run() == 0
        assert self.assert_whole() == self.versions[1]
        assert self.store.version(self.store.previous) == self.versions[0]
        assert self.owners_files() == before
        assert self.store.fallback is None
        assert list(self.store.folders.glob(".*")) == []
        assert all(entry.event != "trial" for entry in read_history(Root(self.root))[-1:])
        return code, version


def sweep(tmp_path, accident, size, choose=lambda steps: range(len(steps)), **attempt):
    def in_namespace():
        mount_small_disk(disk, size)
        each = Attempt(disk=disk, **attempt)
        steps, endings = each.steps(), []
        for number in choose(steps):
            print(f"{accident.__name__} before step {number}: {steps[number]}", flush=True)
            endings.append(each.survive(accident, number))
        print(f"{accident.__name__}: survived {len(endings)} of {len(steps)} steps", flush=True)
        # The accidents must have hit on both sides of the switch.
        assert {version for _, version in endings} == set(each.versions)

    disk = tmp_path / "disk"
    disk.mkdir()
    assert forked(in_namespace) == 0


@pytest.fixture
def signer(tmp_path):
    return Signer(tmp_path / "keys")


@pytest.fixture
def template(tmp_path):
    return stock_root(tmp_path / "template")


@each_accident
def test_an_update_survives_at_every_step(tmp_path, template, signer, accident):
    lay_release(template, stand_in_bundle(tmp_path, "0.9.0"), [read_key(signer.public)])
    first = signer.sign(archive_of(stand_in_bundle(tmp_path, "1.0.0")))
    assert run_with(["release", "install", first, "--root", template], lambda *_: None) == 0
    words = ["release", "install", signer.sign(archive_of(stand_in_bundle(tmp_path, "2.0.0")))]
    options = {"template": template, "kind": Kind.RELEASE, "versions": ("1.0.0", "2.0.0")}
    sweep(tmp_path, accident, "size=8m,nr_inodes=200", words=words, **options)


@each_accident
def test_a_first_install_survives_at_every_step(tmp_path, template, signer, accident):
    bundle = stand_in_bundle(tmp_path, "1.0.0")
    words = ["service", "install", bundle, "--take-over", "--trust", signer.public]
    options = {"template": template, "kind": Kind.RELEASE, "versions": (None, "1.0.0")}
    sweep(tmp_path, accident, "size=8m,nr_inodes=200", words=words, **options)


@each_accident
def test_a_policy_set_survives_at_every_step(tmp_path, template, signer, accident, monkeypatch):
    # The gate writes nothing, and would import onnxruntime a hundred times here.
    monkeypatch.setattr(validation, "gate_every_file", lambda _: [])
    folder = tmp_path / "set"
    folder.mkdir()
    write_synthetic(folder / "velstand.onnx")
    lay_release(template, stand_in_bundle(tmp_path, "1.0.0"), [read_key(signer.public)])
    lay_policy_set(template, folder, "1")
    with staged_set(folder, folder.iterdir(), "2") as staged:
        archive = Path(shutil.copy(archive_of(staged), tmp_path))
    words = ["release", "install", signer.sign(archive)]
    options = {"template": template, "kind": Kind.POLICIES, "versions": ("1", "2")}
    sweep(tmp_path, accident, "size=8m,nr_inodes=200", words=words, **options)


@each_accident
def test_the_real_bundle_survives_while_it_is_unpacked_and_switched(
    tmp_path, template, signer, accident
):
    def choose(steps):
        verdict = next(n for n, step in enumerate(steps) if step.endswith("duckboard/previous'"))
        return len(steps) // 2, verdict

    bundle = unpacked_bundle(ARCH)
    lay_release(template, bundle, [read_key(signer.public)])
    old = VersionStore.of(Kind.RELEASE, Root(template)).current
    (template / "var/lib/robot/robotd.toml").write_text("[policy]\nenabled = false\n")
    archive = signer.sign(archive_of(derived_bundle(bundle, tmp_path, "99.0.0")))
    options = {"template": template, "kind": Kind.RELEASE, "versions": (old, "99.0.0")}
    words = ["release", "install", archive]
    sweep(tmp_path, accident, "size=600m,nr_inodes=12000", choose, words=words, **options)

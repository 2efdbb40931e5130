"""The OCI archive, read by skopeo and run by podman. QEMU is mounted in: no binfmt_misc."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from duckboard import __version__
from duckboard.bake.emulator import Emulator
from duckboard.client.connection import Connection
from duckboard.policy.synthetic import write_synthetic
from tests.support.agent import ANY_SPEED
from tests.support.commands import CHECKOUT, tools
from tests.support.policy_sets import only_walk
from tests.support.waiting import wait_for
from tools.bundle.build import cached_bundle
from tools.emulation.user_mode import qemu
from tools.host.programs import require, run

ARCHES = ("arm64", "amd64")
each_arch = pytest.mark.parametrize("arch", ARCHES)

CONFINED = (
    *("--read-only", "--network", "none", "--cap-drop", "all", "--timeout", "600"),
    *("--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024"),
)


class Podman:
    """With a store of its own, which holds both images."""

    def __init__(self, archive, folder):
        self.command = [
            *(require("podman"), "--root", folder / "store", "--runroot", folder / "run"),
            *("--tmpdir", folder / "tmp", "--storage-driver", "vfs", "--events-backend", "none"),
            *("--runtime", require("runc"), "--cgroup-manager", "cgroupfs"),
        ]
        self.images = {
            arch: self("pull", "--quiet", "--arch", arch, f"oci-archive:{archive}").strip()
            for arch in ARCHES
        }

    def __call__(self, *arguments):
        return run(*self.command, *arguments)

    def duckboard(self, arch, *arguments, options=()):
        start = [self.images[arch]]
        if arch == "arm64":
            # Do by hand what the kernel would: read the entry point's `#!` line, and start QEMU.
            script = (CHECKOUT / "docker-arm64/duckboard").read_text()
            interpreter = script.splitlines()[0].removeprefix("#!").split()
            variables = Emulator(Path("/qemu")).environment
            start = [
                *(f"--env={name}={value}" for name, value in variables.items()),
                *(f"--volume={qemu()}:/qemu:ro", "--entrypoint=/qemu"),
                *(*start, *interpreter, "/bin/duckboard"),
            ]
        return self("run", "--rm", *CONFINED, *options, *start, *arguments)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    out = tmp_path_factory.mktemp("image")
    done = tools("image", "--out", out)
    assert done.returncode == 0, done.stderr
    (written,) = out.iterdir()
    assert done.stdout == f"{written}\n"
    return written


@pytest.fixture(scope="module")
def podman(archive):
    folder = Path(tempfile.mkdtemp(prefix="duck"))  # podman refuses a long path
    podman = Podman(archive, folder)
    yield podman
    podman("rm", "--all", "--force", "--volumes", "--time", "0")
    podman("rmi", "--all", "--force")
    shutil.rmtree(folder)


def inspect(archive, *options):
    return json.loads(
        run(require("skopeo"), "inspect", "--raw", *options, f"oci-archive:{archive}")
    )


def test_one_archive_lists_both_architectures(archive):
    index = inspect(archive)

    assert index["mediaType"] == "application/vnd.oci.image.index.v1+json"
    platforms = [image["platform"] for image in index["manifests"]]
    assert [(each["os"], each["architecture"]) for each in platforms] == [
        ("linux", arch) for arch in ARCHES
    ]


def test_it_is_at_most_a_tenth_larger_than_its_bundles(archive):
    ratio = archive.stat().st_size / sum(cached_bundle(arch).stat().st_size for arch in ARCHES)

    print(f"{archive.stat().st_size:,} bytes, {ratio:.3f} times its bundles")
    assert ratio <= 1.1


@each_arch
def test_it_has_its_entry_point_user_labels_and_health_check(archive, arch):
    image = inspect(archive, "--config", "--override-arch", arch)

    config = image["config"]
    assert image["architecture"] == arch
    assert config["Entrypoint"] == ["duckboard"]
    assert config["User"] == "10001:10001"
    assert config["Labels"]["org.opencontainers.image.version"] == __version__
    assert config["Healthcheck"]["Test"] == ["CMD", "duckboard", "status"]


@each_arch
def test_check_passes_a_trained_policy(podman, arch, shared):
    mount = f"--volume={shared}/policies/duck:/policies:ro"
    arguments = ("check", "--run", "--json", "--timeout", "120", "/policies/walk.onnx")

    report = json.loads(podman.duckboard(arch, *arguments, options=[mount]))

    assert [file["ok"] for file in report["files"]] == [True]


@pytest.mark.release
def test_the_demo_runs(podman):
    """It walks the twin in real time, which an emulated processor is too slow for."""
    assert "observation width is 51, expected 61" in podman.duckboard("amd64", "demo")


def test_the_health_check_follows_an_agent_whose_socket_the_host_can_use(
    podman, archive, socket_path, tmp_path
):
    check = inspect(archive, "--config")["config"]["Healthcheck"]["Test"][1:]
    write_synthetic(tmp_path / "walk.onnx")
    (tmp_path / "robotd.toml").write_text(only_walk("/given/walk.onnx") + ANY_SPEED)
    tmp_path.chmod(0o755)
    socket_path.parent.chmod(0o777)
    mounts = (f"--volume={tmp_path}:/given:ro", f"--volume={socket_path.parent}:/run/duckboard")

    def passes_in(container):
        done = subprocess.run([*podman.command, "exec", container, *check], capture_output=True)
        return done.returncode == 0

    agent = podman.duckboard(
        *("amd64", "agent", "--body", "fake", "--config", "/given/robotd.toml"),
        options=["--detach", *mounts],
    ).strip()
    wait_for(lambda: passes_in(agent), 120, lambda: podman("logs", agent))

    shared_socket = socket_path.with_name("robotd.sock")
    assert shared_socket.stat().st_uid != 0
    with Connection(shared_socket, timeout_s=60) as robot:
        assert robot.call("hello", api_version=41)["daemon"] == "duckboard"
    shared_socket.unlink()
    assert not passes_in(agent)

"""A technician's laptop, with only the package and a bundle's file, and a robot behind sshd."""

import contextlib
import json
import shutil
import signal
import subprocess

import psutil
import pytest

from duckboard import Refused, Robot, __version__
from duckboard.paths import Root
from duckboard.release.contents import Kind
from duckboard.release.version_store import VersionStore
from tests.support import manual
from tests.support.bench import reaction
from tests.support.bus import registers
from tests.support.commands import CHECKOUT
from tests.support.field import PASSWORD, stock_robot
from tests.support.package import built_wheel, install_package
from tests.support.released import released_bundle
from tests.support.releases import ARCH, archive_of, stand_in_bundle
from tests.support.waiting import wait_for
from tools.bundle.build import cached_bundle, unpacked_bundle
from tools.bundle.unpack import unpack
from tools.emulated_bus.bus import EmulatedBus
from tools.emulated_bus.console import inject
from tools.emulated_bus.physics import TwinMechanics

HOST = ("--host", "duck")


class Laptop:
    """Its PATH has the package's programs and ssh, and nothing else."""

    def __init__(self, programs, robot):
        self.folder = robot.folder / "empty"
        self.folder.mkdir(exist_ok=True)
        path = f"{programs}:{robot.folder / 'bin'}"
        self._options = {"cwd": self.folder, "env": robot.env | {"PATH": path}, "text": True}

    def run(self, *words, typed=PASSWORD, status=0):
        command = ["duckboard", *map(str, words)]
        done = subprocess.run(command, input=typed, capture_output=True, **self._options)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done
        return done

    @contextlib.contextmanager
    def start(self, *words):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(["duckboard", *map(str, words)], **pipes, **self._options) as process:
            print(PASSWORD, end="", file=process.stdin, flush=True)
            try:
                yield process
            finally:
                process.kill()

    def signed(self, archive):
        self.run("release", "sign", archive)
        return archive


def ssh_of(process):
    return wait_for(psutil.Process(process.pid).children)[0]


def read_until(process, words, bus=None):
    """With `bus`, it does as a technician is told."""
    said = ""
    for line in process.stdout:
        said += line
        if words in line:
            return
        if bus and (planned := reaction(line.strip())):
            for fault in planned[0]:
                inject(bus, fault)
            print(planned[1], file=process.stdin, flush=True)
    pytest.fail(f"it ended before {words!r}:\n{said}")


def light_bundle(folder, version, real):
    """A few kilobytes to send, which run the commands of the unpacked bundle `real`."""
    program = f"""#!/bin/sh
[ "$1" = check ] && exec cat "${{0%/*}}/../check.json"
exec {real}/bin/duckboard "$@"
"""
    files = {"bin/duckboard": program, "bin/python": "#!/bin/sh\n", "ballast": "x" * 4_000_000}
    files["install.sh"] = (CHECKOUT / "deploy/install.sh").read_text()
    return archive_of(stand_in_bundle(folder, version, files=files), compresslevel=0)


def manuals_commands():
    """The first block of install.md, for our robot."""
    block = next(t for t in manual.tokens(CHECKOUT / "docs/install.md") if t.type == "fence")
    found = [each.args for line in block.content.splitlines() for each in manual.commands_in(line)]
    return [(*words[:-2], *HOST) if words[-2] == "--host" else words for words in found]


@pytest.fixture(scope="module")
def bus(tmp_path_factory):
    link = tmp_path_factory.mktemp("bus") / "bus"
    with EmulatedBus(link, mechanics=TwinMechanics(), idle_s=0.05) as bus:
        inject(bus, "lift")
        yield bus


@pytest.fixture(scope="module")
def robot(bus):
    with stock_robot(bus.link) as robot:
        yield robot


@pytest.fixture(scope="module")
def laptop(robot, tmp_path_factory):
    """With only the wheel, after the manual's commands up to the take-over."""
    folder = tmp_path_factory.mktemp("wheel")
    laptop = Laptop(install_package(built_wheel(folder), folder), robot)
    keygen, sign, install, take_over, _ = manuals_commands()
    shutil.copy(cached_bundle(ARCH), laptop.folder / sign[-1])
    laptop.run(*keygen, "--no-password")
    laptop.run(*sign)
    first = laptop.run(*install)
    assert "100%" in first.stderr
    assert f"duckboard {__version__} is installed" in first.stdout
    assert "duckboard service take-over --host duck" in first.stdout
    assert robot.is_tidy()
    assert "Its agent runs the robot" in laptop.run(*take_over).stdout
    return laptop


def test_with_no_consent_the_daemon_keeps_the_port(laptop, robot):
    before = robot.calls()
    assert "--yes" in laptop.run(*manuals_commands()[-1], status=1).stderr
    assert robot.calls() == before


def test_a_self_test_rests_the_robot_and_a_silent_link_leaves_torque_off(laptop, robot, bus):
    def powered():
        return any(registers(bus, "torque"))

    def stands():
        with contextlib.suppress(Refused), Robot(robot.socket) as agent:
            return agent.init().accepted

    def knows_it_is_powered():
        with Robot(robot.socket) as agent:
            return agent.status().torque

    wait_for(stands)
    wait_for(knows_it_is_powered)
    assert powered()
    before = robot.calls()
    with laptop.start(*manuals_commands()[-1], "--yes") as process:
        read_until(process, "resting the robot")
        read_until(process, "stopping duckboard")
        assert not powered()
        read_until(process, "Moving ")
        wait_for(lambda: powered() or process.poll() is not None, limit_s=240)
        assert process.poll() is None, process.stdout.read()
        ssh = ssh_of(process)
        ssh.suspend()  # as when a cable is pulled, nothing is closed
        try:
            wait_for(lambda: len(robot.calls()) == len(before) + 2 and robot.socket.exists())
        finally:
            ssh.kill()
        assert robot.calls()[-2:] == ["stop duckboard.service", "start duckboard.service"]
        assert not powered()
        read_until(process, "cuts its torque")


def test_ctrl_c_ends_a_bench_command_and_the_daemon_starts_again(laptop, robot):
    with laptop.start("servo", "watch", "--yes", *HOST) as process:
        read_until(process, "stopping duckboard")
        process.send_signal(signal.SIGINT)
        read_until(process, "starting duckboard again")
        process.wait()
    assert robot.socket.exists()


def test_a_calibration_outlives_a_factory_reset(laptop, robot, bus):
    inject(bus, "horn 23 0.12")
    with laptop.start("calibrate", "left_knee", *HOST) as process:
        print("y", file=process.stdin, flush=True)
        read_until(process, "a copy of this robot's calibration", bus)
        assert process.wait() == 0
    stored = (robot.state / "calibration.json").read_bytes()
    assert (robot.folder / "duckboard/calibrations/d0c0ffee.json").read_bytes() == stored
    assert "the calibration" in laptop.run("service", "hand-back", *HOST).stderr

    shutil.rmtree(robot.state)
    bundle = laptop.signed(light_bundle(laptop.folder, "1.0", unpacked_bundle(ARCH)))
    offered = laptop.run("release", "install", bundle, *HOST, "--json")
    assert json.loads(offered.stdout)["release"]["current"] == "1.0"
    assert "d0c0ffee.json" in offered.stderr
    assert not (robot.state / "calibration.json").exists()
    laptop.run("release", "install", bundle, *HOST, "--yes")
    assert (robot.state / "calibration.json").read_bytes() == stored


def test_the_released_version_updates_and_a_cut_link_leaves_a_whole_release(tmp_path):
    with stock_robot() as robot:
        laptop = Laptop(install_package(f"git+{CHECKOUT.as_uri()}", tmp_path), robot)
        store = VersionStore.of(Kind.RELEASE, Root(robot.root))
        laptop.run("release", "keygen", "--no-password")
        old = laptop.signed(light_bundle(tmp_path, "0.2.0", unpack(released_bundle(ARCH))))
        wrong = laptop.run("release", "install", old, *HOST, typed="moo\nquack\n", status=1)
        assert "sudo refused" in wrong.stderr
        assert "moo" not in wrong.stderr
        laptop.run("release", "install", old, *HOST)
        assert "update it with" in laptop.run("servo", "scan", *HOST, status=3).stderr

        strange = light_bundle(tmp_path, "9.0", unpacked_bundle(ARCH))
        laptop.run("release", "keygen", "--no-password", "--key", "other.key")
        laptop.run("release", "sign", strange, "--key", "other.key")
        refused = laptop.run("release", "install", strange, *HOST, "--json", status=1)
        assert json.loads(refused.stdout)["error"]["code"] == "release.signature"
        assert "sending" not in refused.stderr

        for number, moment in enumerate(["sending", "unpacking release", "switching"], 1):
            before, version = store.current, f"{number}.0"
            new = laptop.signed(light_bundle(tmp_path, version, unpacked_bundle(ARCH)))
            with laptop.start("release", "install", new, *HOST) as process:
                read_until(process, moment)
                with contextlib.suppress(psutil.NoSuchProcess):
                    for ssh in psutil.Process(process.pid).children():
                        ssh.kill()
                assert "Traceback" not in process.stdout.read()
            wait_for(robot.is_tidy)
            assert store.current in ((before, version) if number == 1 else (version,))
            assert (store.is_damaged(store.current), store.fallback) == (False, None)

        listed = json.loads(laptop.run("release", "list", *HOST, "--json", typed="").stdout)
        assert listed["release"] == {"current": "3.0", "previous": "2.0", "on_trial": False}
        assert [key["file"] for key in listed["keys"]] == [f"{listed['keys'][0]['id']}.pub"]
        assert "2.0: restored" in laptop.run("release", "rollback", *HOST).stdout

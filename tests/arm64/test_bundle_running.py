"""The launchers and `emulate`. What needs no ARM64 runs from the amd64 bundle, which is quicker."""

import json
import os
import subprocess

import pytest

from duckboard import __version__
from duckboard.interpreter import bundled_python
from tests.support.commands import tools
from tools.bundle.build import cached_bundle, unpacked_bundle
from tools.emulated_bus.bus import EmulatedBus
from tools.emulation.user_mode import emulated_python, qemu
from tools.host.programs import require, run

# The product's modules, every extension module, and what the commands and Ansible import late.
IMPORT_EVERYTHING = """
import importlib, json, pathlib, pkgutil, sys
import duckboard
names = [module.name for module in pkgutil.walk_packages(duckboard.__path__, "duckboard.")]
names.remove("duckboard.__main__")
names.remove("duckboard.release.signing")  # which says that a robot does not sign
names += [path.name.split(".")[0] for path in pathlib.Path(sys.prefix).glob("lib/*/lib-dynload/*")]
names += '''asyncio bz2 ctypes google.protobuf.descriptor_pb2 grp jinja2 lzma numpy.ma numpy.random
    onnxruntime psutil pwd pygal rich.live rich.markdown rich.traceback runpy rustypot ssl syslog
    tarfile termios tomlkit urllib3 uuid xml.etree.ElementTree zipfile'''.split()
for name in names:
    importlib.import_module(name)
sys.modules["pygal"].Line().add("load", [1, 2]).render()
import mujoco, mujoco.batch
model = mujoco.MjModel.from_xml_string(
    "<mujoco><worldbody><body><freejoint/><geom size='1'/></body></worldbody></mujoco>")
mujoco.mj_step(model, data := mujoco.MjData(model))
assert data.qvel[2] < 0
mapped = {line.split(maxsplit=5)[-1].strip() for line in open("/proc/self/maps")}
print(json.dumps([path for path in mapped if ".so" in path]))
"""


@pytest.fixture(scope="module")
def native():
    return unpacked_bundle("amd64")


@pytest.fixture(scope="module")
def arm64():
    return unpacked_bundle("arm64")


def test_everything_imports_from_the_bundles_own_libraries(native, arm64):
    for folder, python in (native, [native / "bin/python"]), (arm64, emulated_python(arm64)):
        libraries = json.loads(run(*python, "-c", IMPORT_EVERYTHING))

        assert f"{folder}/lib/libstdc++.so.6" in libraries
        assert [path for path in libraries if not path.startswith(f"{folder}/")] == []


def test_launchers_work_from_an_odd_folder_through_links_with_only_busybox(tmp_path):
    home = tmp_path / "bin/a duck's: $HOME é"
    home.mkdir(parents=True)
    busybox = require("busybox")
    run(busybox, "tar", "-xzf", cached_bundle("amd64"), "-C", home)
    (tmp_path / "current").symlink_to(next(home.iterdir()))
    (tmp_path / "readlink").symlink_to(busybox)

    def launch(name, *arguments):
        (tmp_path / name).symlink_to(f"current/bin/{name}")
        command = [busybox, "sh", f"./{name}", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env={"PATH": tmp_path}, text=True)

    assert launch("duckboard", "--version") == f"duckboard {__version__}\n"
    assert launch("minisign", "-v").startswith("minisign 0.")
    echo = "import numpy, sys; print(sys.argv[1:])"
    assert launch("python", "-c", echo, "a  b", "", "é*") == "['a  b', '', 'é*']\n"


def test_the_launcher_is_sys_executable_and_runs_what_python_command_does(native):
    show = (
        "import sys; print(sys.executable, sys.flags, sys.path, open('/proc/self/cmdline').read())"
    )

    launched = run(native / "bin/python", "-c", show)

    assert launched.startswith(f"{native}/bin/python ")
    assert launched == run(*bundled_python(native), "-c", show)


def test_nothing_of_the_hosts_python_leaks_in(native, tmp_path):
    user_site = tmp_path / ".local/lib/python3.13/site-packages"
    user_site.mkdir(parents=True)
    for folder in (tmp_path, user_site):
        for module in ("click", "duckboard", "sitecustomize", "usercustomize"):
            (folder / f"{module}.py").write_text("raise SystemExit('the host leaked in')")
    (tmp_path / "libz.so.1").write_text("not a library")
    variables = ("HOME", "LD_LIBRARY_PATH", "PYTHONEXECUTABLE", "PYTHONHOME", "PYTHONPATH")
    host = dict.fromkeys(variables, str(tmp_path))

    version = run(native / "bin/duckboard", "--version", env=host, cwd=tmp_path)

    assert version == f"duckboard {__version__}\n"


def test_a_running_program_keeps_its_release_when_current_is_switched(native, tmp_path):
    current = tmp_path / "current"
    current.symlink_to(native)
    program = (
        "print(flush=True); input(); "
        "from duckboard.policy.gate import Gate; from duckboard.interpreter import bundle_root\n"
        "with Gate() as gate: gate.runtime(); print(bundle_root())"
    )
    command = [current / "bin/python", "-c", program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as old:
        old.stdout.readline()
        current.unlink()
        current.symlink_to(tmp_path / "the next release")

        assert old.communicate("\n")[0] == f"{native}\n"


def test_the_emulated_cpu_and_its_children_are_a_cortex_a55(arm64):
    program = (
        "import subprocess; from duckboard.interpreter import python_command\n"
        "show = 'print(open(\"/proc/cpuinfo\").read())'\n"
        "exec(show); print('child', flush=True); subprocess.run([*python_command(), '-c', show])"
    )

    parent, child = run(*emulated_python(arm64), "-c", program).split("child")

    assert "CPU part\t: 0xd05" in parent
    assert "CPU part\t: 0xd05" in child


def test_the_emulated_bundle_talks_to_servos_on_a_serial_port(arm64, tmp_path):
    program = (
        "import rustypot, sys\n"
        "print(rustypot.Xl330PyController(sys.argv[1], 1_000_000, 30.0).ping(20))"
    )
    with EmulatedBus(tmp_path / "bus") as bus:
        assert run(*emulated_python(arm64), "-c", program, bus.link) == "True\n"


def test_emulate_passes_arguments_and_the_exit_code_through():
    done = tools("emulate", cached_bundle("arm64"), "--", "no such $command")

    assert done.returncode == 2
    assert "No such command 'no such $command'" in done.stderr


def test_emulate_uses_the_qemu_that_the_environment_names(arm64, tmp_path):
    own = tmp_path / "own-qemu"
    own.write_text(f'#!/bin/sh\necho own QEMU >&2\nexec "{qemu()}" "$@"\n')
    own.chmod(0o755)

    done = tools("emulate", arm64, "--", "--version", env={"DUCKBOARD_QEMU": str(own)})

    assert (done.stdout, done.stderr) == (f"duckboard {__version__}\n", "own QEMU\n")


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"DUCKBOARD_QEMU": "/no/qemu"}, "no such program"),
        ({"DUCKBOARD_QEMU": "true"}, "does not list cortex-a55"),
        ({"DUCKBOARD_DEBIAN_MIRROR": "file:/no/mirror"}, "QEMU cannot be obtained"),
    ],
)
def test_emulate_names_the_qemu_that_is_missing(arm64, tmp_path, env, message):
    cold = {"DUCKBOARD_CACHE": str(tmp_path), "DUCKBOARD_QEMU": ""}

    done = tools("emulate", arm64, "--", "--version", env={**cold, **env})

    assert done.returncode == 3
    assert message in done.stderr
    assert "set DUCKBOARD_QEMU to" in done.stderr


def test_emulate_says_why_it_cannot_run_what_it_was_given(native, tmp_path):
    with cached_bundle("arm64").open("rb") as archive:
        (tmp_path / "cut.tar.gz").write_bytes(archive.read(100_000))
    os.mkfifo(tmp_path / "pipe")

    for given, message in {
        native: "is a bundle for amd64",
        tmp_path: "bundle.json: no such file",
        tmp_path / "absent.tar.gz": "no such file",
        tmp_path / "cut.tar.gz": "it is cut short",
        tmp_path / "pipe": "not a regular file",
    }.items():
        done = tools("emulate", given, "--", "--version")
        assert done.returncode == 1
        assert message in done.stderr

"""Has a checkout of the latest release, with its own .venv, write its folder of pinned files:

    unshare --map-root-user --mount .venv/bin/python -m tests.compatibility.pin CHECKOUT

In that namespace /var/lib and /srv are empty disks in memory, so the files name a robot's own
paths. An earlier release's folder was made by this script as it was in the next release.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from duckboard import paths
from duckboard.policy.practice import write_practice
from duckboard.policy.synthetic import write_synthetic
from tests.compatibility.promises import LATEST, pinned_robot
from tests.compatibility.tour import Visitor, tour
from tests.support.bench import reaction
from tests.support.policy_sets import DEFAULT_FILES
from tests.support.practice import write_wrong_export
from tests.support.releases import Signer, archive_of, stand_in_bundle
from tools.emulated_bus.bus import EmulatedBus
from tools.emulated_bus.console import inject
from tools.emulated_bus.physics import TwinMechanics

_CONFIG = """# The owner's own remark.
[control]
hz = 50  # and another

[update_gate]
min_achieved_hz = 0
stall_periods = 100000

[audio]
volume = 40
"""


_ON_THE_BUS = """bus.port = "{port}"
policy.enabled = false
safety.battery_empty_shutdown = false
"""
PINNED = pinned_robot(LATEST).parent


def main(checkout, scratch):
    python = checkout / ".venv/bin/python"
    command = (python, "-P", "-m", "duckboard")
    assert Path("/proc/self/uid_map").read_text().split()[2] == "1", __doc__
    for folder in ("/var/lib", "/srv"):
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], check=True)
    card = Path("/var/lib/card")
    (card / "var/lib/robot").mkdir(parents=True)
    Path("/var/lib/robot").mkdir()
    subprocess.run(["mount", "--bind", card / "var/lib/robot", "/var/lib/robot"], check=True)
    visitor = Visitor(command, Path("/srv"), scratch / "robot.sock")
    _install(visitor, checkout, card)
    paths.UPPER_CONFIG.write_text(_CONFIG)
    _service(visitor)
    _change_policies(visitor)
    _drive(visitor)
    with visitor.agent(f"--config={paths.UPPER_CONFIG}"):
        slots = visitor.run_live("history")
    shutil.rmtree(PINNED, ignore_errors=True)
    shutil.copytree(card / "var", PINNED / "robot/var", symlinks=True)
    _write("history", visitor.run(f"release list --root {card}"))
    _write("slots", slots)
    for name, script in (("arguments", "arguments.py"), ("python", "public_python.py")):
        printed = subprocess.check_output([python, "-P", Path(__file__).with_name(script)])
        _write(name, json.loads(printed))
    # The tests take the tour on a machine with no release.
    subprocess.run(["umount", "/var/lib/robot"], check=True)
    _write("answers", tour(command, scratch, scratch / "tour.sock"))


def _install(visitor, checkout, card):
    """Releases of a few bytes stand in for bundles. The links and the history are real."""
    scratch, signer = visitor.folder, Signer(visitor.folder / "keys")
    (card / "etc/systemd/system").mkdir(parents=True)

    def run(*words):
        assert visitor.run(" ".join(map(str, words)), "--root", card)["ok"]

    def bundle(version):
        units = {f"deploy/{name}.service": "" for name in ("duckboard", "duckboard-settle")}
        return stand_in_bundle(scratch, version, files=units)

    run("service install", bundle("0.2.0"), "--trust", signer.public, "--take-over")
    for seed, name in enumerate(DEFAULT_FILES.values()):
        write_synthetic(scratch / "set" / name, seed=seed, hidden=(2,), marked=False)
    pack = [
        "-m",
        "duckboard",
        "release",
        "pack",
        scratch / "set",
        "--version",
        "1.0.0",
        "--out",
        scratch,
    ]
    subprocess.run([visitor.command[0], *pack], cwd=checkout, check=True)
    run("release install", signer.sign(scratch / "policies-1.0.0.tar.gz"))
    run("release install", signer.sign(archive_of(bundle("0.2.1"))))
    run("release rollback")


def _service(visitor):
    """A calibration, a self-test and a vet book, of a worn robot on the emulated bus."""
    with EmulatedBus(visitor.folder / "bus", mechanics=TwinMechanics(), idle_s=0.05) as bus:
        for line in ("lift", "horn 23 0.12", "tilt 8"):
            inject(bus, line)
        for words in (["calibrate"], ["selftest", "--yes"]):
            command = [*visitor.command, *words, "--port", bus.link]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with subprocess.Popen(command, text=True, stderr=subprocess.STDOUT, **pipes) as process:
                for prompt in process.stdout:
                    print(prompt, end="")
                    if planned := reaction(prompt.strip()):
                        for line in planned[0]:
                            inject(bus, line)
                        print(planned[1], file=process.stdin, flush=True)
            inject(bus, "stuck 13")
        (visitor.folder / "bus.toml").write_text(_ON_THE_BUS.format(port=bus.link))
        with visitor.agent("--config=bus.toml", "--state-dir=state", body="bus"):
            visitor.until(lambda: _ticks(visitor) > 150)
            visitor.call("robot.vetbookTally", tallies={"kicks": 2}, highs={"hop_mm": 4.5})
            assert visitor.call("robot.vetbookNote", text="The right knee is jammed")["accepted"]
    # Only real servos may age the robot's own book, so this one was kept elsewhere.
    shutil.copy(visitor.folder / "state/vetbook.json", paths.STATE_DIR.parent)


def _change_policies(visitor):
    """On the twin, so that the history has verdicts, and a policy that its trial refused."""
    write_practice(visitor.folder / "practice.onnx")
    write_wrong_export(visitor.folder / "degrees.onnx")
    write_synthetic(visitor.folder / "bow.onnx", seed=99, hidden=(2,), marked=False)
    with visitor.agent(f"--config={paths.UPPER_CONFIG}", body="twin"):
        assert visitor.run_live("load walk practice.onnx")["ok"]
        assert not visitor.run_live("load walk degrees.onnx")["ok"]
        assert visitor.run_live("load walk practice.onnx --gain 190 --no-trial")["ok"]
        assert visitor.run_live("undo walk")["ok"]
        assert visitor.run_live("skill add bow bow.onnx --duration 2 --no-trial")["ok"]
        assert visitor.run_live("load kick_left bow.onnx --action-scale 0.2 --no-trial")["ok"]


def _drive(visitor):
    with visitor.agent(f"--config={paths.UPPER_CONFIG}"):
        for name, recurrent in (("plain.onnx", False), ("lstm.onnx", True)):
            write_synthetic(visitor.folder / name, hidden=(4,), recurrent=recurrent, marked=False)
            assert visitor.run_live(f"load walk {name}")["ok"]
        assert visitor.run_live("load roulade plain.onnx")["ok"]
    for name in ("plain.onnx", "lstm.onnx"):
        with visitor.agent(f"--config={paths.UPPER_CONFIG}"):
            assert visitor.run_live(f"load walk {name}")["ok"]
            visitor.call("robot.enable", on=True)
            visitor.until_driving()
            enough = _ticks(visitor) + 60
            visitor.until(lambda enough=enough: _ticks(visitor) > enough)
            visitor.call("duckboard.record")


def _ticks(visitor):
    return visitor.peek("robot.health")["control_loop"]["ticks"]


def _write(name, document):
    """One line for each entry, so that the file stays short and a change shows in a diff."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in document.items())
    (PINNED / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).resolve(), Path(temporary))

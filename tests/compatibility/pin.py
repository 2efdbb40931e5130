"""Has a checkout of the release, with its own .venv, write the folder of pinned files again:

    unshare --map-root-user --mount .venv/bin/python -m tests.compatibility.pin CHECKOUT

In that namespace /var/lib is an empty disk in memory, so the files name a robot's own paths.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from duckboard import paths
from duckboard.policy.synthetic import write_synthetic
from tests.compatibility.promises import PINNED
from tests.compatibility.tour import Visitor, tour
from tests.support.policy_sets import DEFAULT_FILES
from tests.support.releases import Signer, archive_of, stand_in_bundle

_CONFIG = """# The owner's own remark.
[control]
hz = 50  # and another

[update_gate]
min_achieved_hz = 0
stall_periods = 100000

[audio]
volume = 40
"""


def main(checkout, scratch):
    python = checkout / ".venv/bin/python"
    command = (python, "-P", "-m", "duckboard")
    assert Path("/proc/self/uid_map").read_text().split()[2] == "1", __doc__
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/var/lib"], check=True)
    card = Path("/var/lib/card")
    (card / "var/lib/robot").mkdir(parents=True)
    Path("/var/lib/robot").symlink_to(card / "var/lib/robot")
    visitor = Visitor(command, scratch, scratch / "robot.sock")
    _install(visitor, checkout, card)
    _drive(visitor)
    shutil.rmtree(PINNED, ignore_errors=True)
    shutil.copytree(card / "var", PINNED / "robot/var", symlinks=True)
    _write("history", visitor.run(f"release list --root {card}"))
    script = Path(__file__).with_name("arguments.py")
    _write("arguments", json.loads(subprocess.check_output([python, "-P", script])))
    Path("/var/lib/robot").unlink()  # the tests take the tour on a machine with no release
    (scratch / "tour").mkdir()
    _write("answers", tour(command, scratch / "tour", scratch / "tour.sock"))


def _install(visitor, checkout, card):
    """Releases of a few bytes stand in for bundles. The links and the history are real."""
    scratch, signer = visitor.folder, Signer(visitor.folder / "keys")
    (card / "etc/systemd/system").mkdir(parents=True)

    def run(*words):
        assert visitor.run(" ".join(map(str, words)), "--root", card)["ok"]

    def bundle(version):
        units = {f"deploy/{name}.service": "" for name in ("duckboard", "duckboard-settle")}
        return stand_in_bundle(scratch, version, files=units)

    run("service install", bundle("0.0.1"), "--trust", signer.public, "--take-over")
    for seed, name in enumerate(DEFAULT_FILES.values()):
        write_synthetic(scratch / "set" / name, seed=seed, hidden=(2,), marked=False)
    pack = ["-m", "tools", "pack", scratch / "set", "--version", "1.0.0", "--out", scratch]
    subprocess.run([visitor.command[0], *pack], cwd=checkout, check=True)
    run("release install", signer.sign(scratch / "policies-1.0.0.tar.gz"))
    run("release install", signer.sign(archive_of(bundle("0.0.2"))))
    run("release rollback")


def _drive(visitor):
    paths.UPPER_CONFIG.write_text(_CONFIG)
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

"""Updates inside the guest: starting one, following its phases, and judging what it left."""

import json
import time
from dataclasses import dataclass, field

from duckboard import __version__
from duckboard.release.signature import signature_path
from tests.support.guest import DUCKBOARD, TIMEOUT_S
from tests.support.waiting import wait_for
from tools.bundle.build import unpacked_bundle

OLD, NEW = __version__, "99.0.0"
STATE = "/var/lib/robot/duckboard"
# In order, each with the words by which `release install` announces it.
PHASES = {
    "verifying": "... verifying",
    "unpacking": "... unpacking",
    "validating": "... validating",
    "restarting": "... switching",
    "watching": "... watching",
    "kept": f"release {NEW}: installed",
}
_EXT4_COMMIT_S = 5  # for this long after the verdict, what was not synced is still at risk
_OWNERS_FILES = f"sha256sum /etc/robot/* /var/lib/robot/robotd.toml {STATE}/policies/current/*"


@dataclass
class RecordedUpdate:
    owners_files: str
    frozen: dict = field(default_factory=dict)
    seconds: dict = field(default_factory=dict)


def record_update(robot, archive, folder):
    update = RecordedUpdate(owners_files(robot))
    robot.run(f"systemd-run --unit update {DUCKBOARD} release install {send(robot, archive)}")
    wait_for(lambda: phase_of(robot), TIMEOUT_S)
    for phase in PHASES:
        update.frozen[phase] = robot.freeze(folder / phase)
        assert phase_of(robot) == phase
        started = time.monotonic()
        wait_out(robot, phase, _EXT4_COMMIT_S if phase == "kept" else TIMEOUT_S)
        update.seconds[phase] = time.monotonic() - started
    return update


def phase_of(robot):
    """Read from the host's copy of the journal, so it can be asked after a power cut too."""
    journal = robot.log("journal")
    assert "update.service: Failed" not in journal
    return next((phase for phase in reversed(PHASES) if PHASES[phase] in journal), None)


def wait_out(robot, phase, at_most_s):
    deadline = time.monotonic() + at_most_s
    wait_for(lambda: time.monotonic() >= deadline or phase_of(robot) != phase, 2 * TIMEOUT_S)


def send(robot, archive):
    for file in (archive, signature_path(archive)):
        robot.put(file, f"/tmp/{file.name}")
    return f"/tmp/{archive.name}"


def release(robot, words):
    """`duckboard release WORDS`, which must exit with 0 exactly when it reports success."""
    done = robot.run(f"duckboard release {words} --json", check=False, limit_s=2 * TIMEOUT_S)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1), done.stderr
    return report


def owners_files(robot):
    return robot.run(_OWNERS_FILES).stdout


def last_event(robot):
    return json.loads(robot.run(f"tail -n 1 {STATE}/history.jsonl").stdout)


def settled_release(robot):
    """The version of the agent, once it is healthy, `current`, and not on trial."""
    robot.wait_until_healthy()
    version = robot.hello()["daemon_version"]
    program = robot.run(f"readlink /proc/{robot.unit('duckboard', 'MainPID')}/exe").stdout
    assert program.startswith(f"{STATE}/releases/{version}/")
    assert robot.run(f"readlink {STATE}/current").stdout == f"releases/{version}\n"
    assert "fallback" not in robot.run(f"ls {STATE} {STATE}/policies").stdout
    return version


def assert_whole(robot, version):
    """Every file against the digests that the workstation has, with none of the robot's code."""
    files = json.loads((unpacked_bundle("arm64", version) / "bundle.json").read_text())["files"]
    listing = "".join(f"{digest}  {name}\n" for name, digest in files.items())
    robot.run(f"cd {STATE}/current && sha256sum --check --quiet", stdin=listing.encode())

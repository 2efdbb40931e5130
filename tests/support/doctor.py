"""A healthy robot's files, to plant faults in, and what to assert of `doctor`'s answer."""

import contextlib
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from duckboard import paths
from duckboard.cli.main import main
from duckboard.doctor import answers, doctor
from duckboard.policy.gate import Gate
from tests.support.policy_sets import write_set
from tests.support.releases import stock_root

THERMAL = "/sys/class/thermal"
CPUS = "/sys/devices/system/cpu"
CEILING = f"{CPUS}/cpufreq/policy0/scaling_max_freq"
ORT_VERSION = "/usr/lib/libonnxruntime.version"
SERIAL = "3f9a61c07be2d845"
_BOARD = {
    paths.BASE_CONFIG: "[policy]\ngain = 200\n\n[audio]\nvolume = 3\n",
    paths.UPPER_CONFIG: "",
    ORT_VERSION: "1.28.0\n",
    "/proc/device-tree/serial-number": f"{SERIAL}\0",
    "/proc/meminfo": "MemTotal:  990000 kB\nMemAvailable:  610000 kB\n",
    "/proc/mounts": "/dev/root / ext4 ro 0 0\n/dev/mmcblk0p4 /var/lib/robot ext4 rw 0 0\n",
    f"{THERMAL}/thermal_zone0/temp": "52000\n",
    f"{THERMAL}/cooling_device0/type": "cpufreq-cpu0\n",
    f"{THERMAL}/cooling_device0/cur_state": "0\n",
    CEILING: "1800000\n",
    f"{CPUS}/cpufreq/policy0/cpuinfo_max_freq": "1800000\n",
    f"{CPUS}/online": "0-3\n",
    f"{CPUS}/present": "0-3\n",
}


class Card:
    """A copy of a stock robot. Paths are the robot's own."""

    def __init__(self, folder):
        self.folder = stock_root(folder)
        self.set = write_set(self.at(paths.STOCK_POLICY_DIR))
        self.walk = self.set / "velstand.onnx"
        for path, text in _BOARD.items():
            self.write(path, text)

    def at(self, path):
        file = self.folder / Path(path).relative_to("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    def write(self, path, text):
        self.at(path).write_text(text)

    def configure(self, text):
        self.write(paths.UPPER_CONFIG, text)

    def override(self, slot="walk"):
        """Where to put the file that `slot` is to run."""
        self.configure(f'[policy]\n{slot} = "/home/duck/mine.onnx"\n')
        return self.at("/home/duck/mine.onnx")


def ids(report):
    return [finding["id"] for finding in report["findings"]]


def faults(report):
    return [finding for finding in report["findings"] if finding["severity"] != "note"]


def assert_names(finding, id, cause, fix):
    assert finding["id"] == id, finding
    assert cause in f"{finding['message']} | {finding['found']}", finding
    assert fix in f"{finding['fix']} | {finding['command']}", finding
    assert finding["expected"]


@contextlib.contextmanager
def patient_doctor():
    """In this process, with one gate for all runs: starting onnxruntime is most of the work."""
    with Gate(120) as gate, pytest.MonkeyPatch.context() as patch:
        patch.setattr(doctor, "Gate", lambda: contextlib.nullcontext(gate))
        patch.setattr(answers, "TIMEOUT_S", 120)
        patch.setattr(answers, "FRAME_TIMEOUT_S", 120)
        yield


def invoke(card, robotd, *options):
    socket = ["--socket", str(robotd.socket_path)] if robotd else []
    words = ["doctor", "--root", str(card.folder), *socket, "--timeout=240", *options]
    return CliRunner().invoke(main, words, catch_exceptions=False, env={"COLUMNS": "80"})


def examine(card, robotd=None, *options):
    done = invoke(card, robotd, "--json", *options)
    report = json.loads(done.stdout)
    assert report["ok"] == (done.exit_code == 0)
    return report


def overheat(card):
    card.write(f"{THERMAL}/thermal_zone0/temp", "96000")
    card.write(f"{THERMAL}/cooling_device0/cur_state", "6")
    card.write(CEILING, "408000")


def unwell(robotd, degraded=False, **sections):
    robotd.health |= {"healthy": False, "reason": "in robotd's words"}
    robotd.health |= {"degraded": True} if degraded else {}
    for section, values in sections.items():
        robotd.health[section] |= values


def waiting(robotd, **sections):
    unwell(robotd, degraded=True, **sections)
    robotd.health["bus"]["startup_failures"] = 12
    robotd.health["imu"]["ready"] = False
    robotd.state["policy"] = "held"


def assert_only(report, id, cause, fix, answer):
    assert ids(report) == [id]
    (finding,) = report["findings"]
    assert_names(finding, id, cause, fix)
    assert report["verdict"].startswith(f"Will it walk? {answer}")
    assert finding["message"] in report["verdict"]
    assert report["ok"] == (finding["severity"] != "failed")


def rows(table):
    names = ("plant", "id", "cause", "fix", "answer")[: len(table[0])]
    return pytest.mark.parametrize(names, table, ids=[row[1] for row in table])

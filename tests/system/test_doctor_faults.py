"""One fault at a time, in a copy of a robot or in robotd's answers: doctor names it alone."""

import os
import shutil

import pytest

from duckboard import paths, robot
from duckboard.policy.synthetic import write_synthetic
from duckboard.release.installer import lay_release
from duckboard.release.policy_sets import lay_policy_set
from tests.support import models
from tests.support.doctor import (
    CEILING,
    CPUS,
    ORT_VERSION,
    Card,
    assert_only,
    examine,
    faults,
    overheat,
    patient_doctor,
    rows,
    unwell,
    waiting,
)
from tests.support.releases import stand_in_bundle
from tests.support.robotd import stock_robotd

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0a\nsize 793705\n"


@pytest.fixture(scope="module", autouse=True)
def _one_gate():
    with patient_doctor():
        yield


@pytest.fixture
def card(tmp_path):
    return Card(tmp_path / "card")


@pytest.fixture
def robotd(card, socket_path):
    with stock_robotd(socket_path) as robotd:
        yield robotd


def armbian(card, settings):
    card.write("/boot/armbianEnv.txt", settings.replace(" ", "\r\n"))


def mask(card, folder, unit):
    card.at(f"/etc/systemd/{folder}/{unit}").symlink_to("/dev/null")


def baked(card):
    lay_release(card.folder, stand_in_bundle(card.folder.parent, "1.0"))
    return card


def system_library(card, version):
    card.at(ORT_VERSION).unlink()
    card.write(f"/usr/local/lib/libonnxruntime.so.{version}", "never loaded")
    link = card.at("/usr/local/lib/libonnxruntime.so")
    link.symlink_to(f"/usr/local/lib/libonnxruntime.so.{version}")


def too_new_for_robotd(card):
    card.write(ORT_VERSION, "1.23.2")
    models.linear(card.walk, ir_version=13)


def oversized(file):
    file.touch()
    os.truncate(file, 65 << 20)


def damaged_set(card):
    lay_policy_set(card.folder, card.set, "1.0")
    baked(card)
    (card.at(paths.CURRENT_POLICY_SET) / "velstand.onnx").write_bytes(bytes(4096))


# What is planted, the one finding, words of its cause, words of its fix, the first line's answer.
# fmt: off
FAULTS_IN_FILES = [
    (lambda c: c.write(ORT_VERSION, "\ufeff1.20.1\r\n"),
     "runtime.system_too_old", "1.20.1 is too old", "install onnxruntime 1.28", "No"),
    (lambda c: system_library(c, "1.20.1"),
     "runtime.system_too_old", "1.20.1 in /usr/local/lib", "service take-over", "No"),
    (lambda c: c.at(ORT_VERSION).unlink(),
     "runtime.system_missing", "no onnxruntime", "install onnxruntime 1.28", "No"),
    (too_new_for_robotd,
     "runtime.system_lacks_model", "walk needs onnxruntime 1.24", "export the policy", "No"),
    (lambda c: c.write(paths.BASE_CONFIG, "[policy\n"),
     "config.invalid", "/etc/robot/robotd.toml is not valid TOML", "correct the line", "No"),
    (lambda c: c.configure('[control]\nhz = "fast"\n'),
     "config.upper_ignored", 'control.hz is the string "fast"', "correct control.hz", "Probably"),
    (lambda c: c.configure("[policy]\nwlak = 1\n"),
     "config.unknown_key", "did you mean walk", "spelling", "Probably"),
    (lambda c: c.configure('[policy]\nwalk = "none"\n'),
     "config.slot", 'walk cannot be "none"', "duckboard reset walk", "Probably"),
    (lambda c: shutil.rmtree(c.set),
     "policy.set_missing", "no policy set in /opt/robot", "copy the whole set", "No"),
    (lambda c: c.walk.unlink(),
     "policy.missing", "velstand.onnx: no such file", "copy the file", "No"),
    (lambda c: c.override(),
     "policy.missing", "so the default is used", "policy.walk in /var/lib/robot", "Probably"),
    (lambda c: os.mkfifo(c.override()),
     "policy.unreadable", "a device, pipe or socket", "the file itself", "Probably"),
    (lambda c: oversized(c.override()),
     "policy.too_large", "over the limit", "the right file", "Probably"),
    (lambda c: c.walk.write_text(LFS_POINTER),
     "policy.not_a_model", "LFS pointer", "git lfs pull", "No"),
    (lambda c: os.truncate(c.walk, 3000),
     "policy.not_a_model", "a cut-off copy", "again", "No"),
    (lambda c: models.linear(c.override(), models.side_tensor("mine.onnx.data")),
     "policy.side_file", "mine.onnx.data", "copy", "Probably"),
    (lambda c: models.linear(c.override(), ir_version=40),
     "policy.too_new", "IR version 40", "export again", "Probably"),
    (lambda c: (c.set / "manifest.json").write_text("{"),
     "policy.manifest", "manifest.json", "copy the whole set", "No"),
    (lambda c: models.save(c.override(), [models.node("Waddle", ["obs"], ["actions"])]),
     "policy.will_not_open", "Waddle", "standard operators", "Probably"),
    (lambda c: write_synthetic(c.override(), observation_width=51),
     "policy.shape", "width is 51, expected 61", "retrain", "Probably"),
    (lambda c: write_synthetic(c.override()),
     "policy.synthetic", "random weights", "trained policy", "No"),
    (lambda c: models.linear(c.override(), metadata={"joint_names": "left_knee"}),
     "policy.suspect", "another joint order", "export", "Probably"),
    (lambda c: mask(c, "system.control", "robotd.service"),
     "daemon.none_enabled", "robotd is masked", "service take-over", "No"),
    (lambda c: baked(c).at(paths.CURRENT_RELEASE).unlink(),
     "daemon.none_enabled", "current is missing", "install.sh", "No"),
    (lambda c: baked(c).at("/etc/systemd/system/duckboard.service").unlink(),
     "daemon.none_enabled", "its file is missing", "service take-over", "No"),
    (lambda c: baked(c).write(paths.STATE_DIR / "agent.env", "DUCKBOARD_BODY=fake\r\n"),
     "robot.fake_body", "a fake body", "agent.env", "Not now"),
    (overheat,
     "board.hot", "96 C", "let it cool", "Probably"),
    (lambda c: c.write(CEILING, "816000"),
     "board.throttled", "816 of 1800 MHz", "scaling_max_freq", "Probably"),
    (lambda c: c.write(f"{CPUS}/online", "0,2"),
     "board.cores_offline", "2 of 4", "online", "Probably"),
    (lambda c: c.write("/proc/meminfo", "MemAvailable:   20480 kB\n"),
     "board.memory_low", "20 MiB", "stop the program", "Probably"),
    (lambda c: c.write("/proc/mounts", "a / ext4 rw 0 0\nb /var/lib/robot ext4 ro,noatime 0 0\n"),
     "board.state_read_only", "/var/lib/robot is mounted read-only", "dmesg", "Probably"),
    (lambda c: c.at(paths.STATE_DIR).mkdir(0o555),
     "board.state_read_only", "permission", "chmod u+w", "Probably"),
    (lambda c: armbian(c, "console=display overlays=spi3"),
     "bus.port_missing", "no overlay uart2-m0", "add uart2-m0", "No"),
    (lambda c: c.at("/etc/systemd/system/getty.target.wants/serial-getty@ttyS2.service").touch(),
     "bus.login_console", "login console", "systemctl mask", "No"),
    (lambda c: (armbian(c, "overlays=uart2-m0"), mask(c, "system", "serial-getty@ttyS2.service")),
     "bus.kernel_console", "armbianEnv.txt", "console=display", "Probably"),
    (damaged_set,
     "installation.policy_set_damaged", "velstand.onnx has changed", "release install", "No"),
]
# fmt: on


def refused_slot(robotd):
    unwell(robotd, degraded=True)
    robotd.policies["slots"][0]["error"] = "inference failed"


def failed_reload(robotd):
    unwell(robotd, degraded=True)
    robotd.policies["change_error"] = "roulade.onnx is gone"


# fmt: off
FAULTS_IN_ANSWERS = [
    (lambda r: r.socket_path.unlink(),
     "daemon.not_running", "no daemon is running", "systemctl start robotd", "No"),
    (lambda r: (r.socket_path.unlink(), r.socket_path.touch()),
     "daemon.socket_blocked", "is not a socket", "move that file", "No"),
    (lambda r: r.socket_path.chmod(0o666),
     "daemon.socket_permissions", "every user can drive", "chmod 660", "Yes, but"),
    (lambda r: r.socket_path.chmod(0o600),
     "daemon.socket_permissions", "the group robot", "chmod 660", "Yes, but"),
    (unwell,
     "daemon.unhealthy", "in robotd's words", "journalctl -u robotd", "No"),
    (lambda r: unwell(r, degraded=True),
     "daemon.degraded", "in robotd's words", "journalctl -u robotd", "Yes, but"),
    (failed_reload,
     "daemon.change_failed", "roulade.onnx is gone", "make the change again", "Yes, but"),
    (refused_slot,
     "policy.refused", "inference failed", "systemctl restart robotd", "Yes, but"),
    (lambda r: r.policies["slots"][0].update(path="/tmp/old.onnx", overridden=True),
     "daemon.stale_policy", "/tmp/old.onnx", "systemctl restart robotd", "Yes, but"),
    (lambda r: r.health["control_loop"].update(target_hz=100.0),
     "daemon.stale_config", "control.hz has changed", "systemctl restart robotd", "Yes, but"),
    (lambda r: unwell(r, control_loop={"achieved_hz": 31.0, "missed": 9000}),
     "loop.slow", "31.0 Hz", "duckboard bench", "No"),
    (lambda r: unwell(r, control_loop={"last_tick_age_ms": 9000}),
     "loop.stalled", "9,000 ms", "systemctl restart robotd", "No"),
    (lambda r: r.health["control_loop"].update(missed=1500),
     "loop.missed_ticks", "1,500 of 31,500", "duckboard bench", "Yes, but"),
    (lambda r: waiting(r, bus={"missing": list(robot.SERVO_IDS)}),
     "servos.unpowered", "no power", "power switch", "No"),
    (lambda r: waiting(r, bus={"missing": [23, 24]}),
     "servos.missing", "servo 23 (left_knee), servo 24 (left_ankle)", "cable", "No"),
    (waiting,
     "servos.no_bus", "cannot bring the servo bus up", "doctor --bus", "No"),
    (lambda r: unwell(r, bus={"consecutive_errors": 40}),
     "servos.read_errors", "40 reads", "cables", "No"),
    (lambda r: r.health["motors"].update(max_c=68.0),
     "servos.hot", "left_knee servo is at 68 C", "let it rest", "Yes, but"),
    (lambda r: waiting(r, imu={"missing": True}),
     "imu.missing", "the IMU (id 200)", "cable", "No"),
    (lambda r: r.health["imu"].update(consecutive_stale_blocks=400),
     "imu.frozen", "400 equal readings", "off and on", "No"),
    (lambda r: r.health["imu"].update(ready=False),
     "imu.not_ready", "no orientation", "off and on", "No"),
    (lambda r: r.health["battery"].update(volts=6.55),
     "battery.empty", "6.55 V", "charge", "No"),
    (lambda r: r.health["battery"].update(volts=5.0),
     "battery.empty", "empty, or this is a bench supply of 5.0 V", "battery_empty_shutdown", "No"),
    (lambda r: r.health["motors"].update(hardware_errors={"23": ["lost torque"]}),
     "servos.hardware_error", "(left_knee) has lost torque", "duckboard enable", "No"),
    (lambda r: r.health.update(warnings=[{"code": "body.lost_reads", "text": "20 % are lost"}]),
     "servos.lost_reads", "20 % are lost", "servo watch", "Yes, but"),
    (lambda r: r.health.update(warnings=[{"code": "stopped.runaway", "text": "walk ran away"}]),
     "robot.runaway", "walk ran away", "another policy", "No"),
    (lambda r: r.health["battery"].update(volts=6.8),
     "battery.low", "6.80 V", "charge", "Yes, but"),
]
STATES = [
    (lambda r: r.state.update(policy="held"),
     "robot.not_enabled", "not enabled", "duckboard enable", "Not now"),
    (lambda r: r.state["safety"].update(fallen=True),
     "robot.fallen", "fallen", "stand it up", "Not now"),
    (lambda r: r.policies.update(sitting=True),
     "robot.seated", "seated", "duckboard do sit_toggle", "Not now"),
    (lambda r: r.state["move"].update(limited_by=["deadman"]),
     "robot.no_commands", "no commands", "duckboard drive", "Yes, but"),
    (lambda r: r.state["move"].update(requested=[0, 0, 0]),
     "robot.no_commands", "no commands", "gamepad", "Yes, but"),
]
# fmt: on


@rows(FAULTS_IN_FILES)
def test_a_fault_in_the_files_is_the_only_finding(card, plant, id, cause, fix, answer):
    plant(card)
    assert_only(examine(card), id, cause, fix, answer)


@rows(FAULTS_IN_ANSWERS)
def test_a_fault_that_robotd_shows_is_the_only_finding(card, robotd, plant, id, cause, fix, answer):
    plant(robotd)
    assert_only(examine(card, robotd), id, cause, fix, answer)


@rows(STATES)
def test_a_state_is_in_the_first_line_and_is_no_fault(card, robotd, plant, id, cause, fix, answer):
    plant(robotd)
    report = examine(card, robotd)
    assert_only(report, id, cause, fix, answer)
    assert (report["ok"], faults(report)) == (True, [])

"""doctor as a command, beside a real agent and on the emulated bus. Each fix is run as printed."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from duckboard import paths, robot
from duckboard.doctor.checks import board, processes
from duckboard.doctor.doctor import DoctorOptions, examine
from duckboard.policy.synthetic import write_synthetic
from duckboard.release.contents import Kind
from duckboard.release.installer import lay_release
from duckboard.release.payload import from_folder
from duckboard.release.version_store import VersionStore
from tests.support import models
from tests.support.agent import running_agent
from tests.support.bus import bus_section, config_for, held_open, written
from tests.support.commands import duckboard
from tests.support.doctor import Card, assert_names, faults, ids, rows
from tests.support.policy_sets import write_set
from tests.support.releases import stand_in_bundle
from tests.support.robotd import stock_robotd
from tools.emulated_bus.bus import EmulatedBus
from tools.host.wheels import install_pinned


def doctor(*options, **how):
    """Without what depends on the machine that runs the tests, and on its load."""
    done = duckboard("doctor", "--json", "--timeout", 240, *options, **how)
    report = json.loads(done.stdout)
    assert report["ok"] == (done.returncode == 0)
    ours = [f for f in report["findings"] if not f["id"].startswith(("board.", "policy.slow"))]
    return report | {"findings": ours, "exit_code": done.returncode}


def run_fix(finding):
    program, *words = shlex.split(finding["command"].removeprefix("sudo "))
    assert program == "duckboard"
    done = duckboard(*words, input="y\n")
    assert done.returncode == 0, done.stdout + done.stderr


def assert_found_and_fixed(ask, id, cause, fix):
    """`ask` runs doctor. A duckboard command is run, and must leave no fault."""
    (finding,) = faults(ask())
    assert_names(finding, id, cause, fix)
    if fix.startswith("duckboard "):
        run_fix(finding)
        assert faults(ask()) == []


@pytest.fixture
def bus(tmp_path):
    with EmulatedBus(tmp_path / "bus") as bus:
        yield bus


@pytest.fixture
def bench(tmp_path, socket_path, bus):
    """The options for a robot on the bus, whose daemon is stopped."""
    folders = "--policy-dir", write_set(tmp_path / "set"), "--state-dir", tmp_path
    return "--socket", socket_path, "--config", config_for(bus), *folders


def unplug_all(bus):
    for device in (*robot.SERVO_IDS, robot.IMU_ID):
        bus.unplug(device)


# fmt: off
FAULTS_ON_THE_BUS = [
    (lambda b: b.set_register(23, "homing_offset", 0),
     "servos.wrong_setting", "off by 45.0 degrees", "duckboard servo fix"),
    (lambda b: b.set_register(10, "shutdown", 53),
     "servos.wrong_setting", "shutdown in servo 10", "duckboard servo fix"),
    (lambda b: b.set_register(33, "baud_rate", 2),
     "servos.wrong_setting", "baud rate in servo 33", "duckboard servo fix"),
    (lambda b: b.overload(13),
     "servos.hardware_error", "overload", "duckboard servo reboot right_knee"),
    (lambda b: b.fit_new_servo(23),
     "servos.factory_fresh", "in place of servo 23", "duckboard servo adopt left_knee"),
    (lambda b: b.set_register(30, "firmware", 44),
     "servos.old_firmware", "servo 30 (neck_pitch) has firmware 44", "fast_sync_read = false"),
    (lambda b: b.unplug(24), "servos.missing", "servo 24 (left_ankle)", "cable"),
    (lambda b: b.unplug(robot.IMU_ID), "imu.missing", "the IMU", "cable"),
    (unplug_all, "servos.unpowered", "no power", "power switch"),
    (lambda b: b.set_battery(6.5), "battery.empty", "6.50 V", "charge"),
    (lambda b: b.remove_port(), "bus.port_missing", "no servo port", "`port` under [bus]"),
]
# fmt: on


@rows(FAULTS_ON_THE_BUS)
def test_a_fault_on_the_bus_is_named_and_its_fix_works(bus, bench, plant, id, cause, fix):
    plant(bus)
    assert_found_and_fixed(lambda: doctor("--bus", *bench), id, cause, fix)


def test_a_sound_bus_is_surveyed_without_a_write(bus, bench):
    report = doctor("--bus", "--strict", *bench)
    assert ids(report) == ["daemon.stopped"]
    assert [servo["id"] for servo in report["servos"]] == list(robot.SERVO_IDS)
    assert written(bus) == []


def test_strict_catches_the_wrong_board_by_its_gravity(bus, bench):
    config_for(bus, '[board]\nversion = "beta"\n')
    (finding,) = faults(doctor("--bus", "--strict", *bench))
    assert_names(finding, "robot.gravity", "90 degrees", "`version` under [board]")


def test_a_program_on_the_port_is_named_and_the_bus_is_left_alone(bus, bench):
    with held_open(bus.link) as rival:
        (finding,) = faults(doctor("--bus", *bench))
    assert_names(finding, "bus.port_held", f"(pid {rival.pid})", f"kill {rival.pid}")
    assert not bus.responder.requests


def test_the_bus_is_left_alone_beside_a_daemon_that_has_let_go_of_the_port(bus, bench, socket_path):
    with stock_robotd(socket_path, bench[bench.index("--policy-dir") + 1]):
        (finding,) = faults(doctor("--bus", *bench))
    assert_names(finding, "servos.not_surveyed", "a daemon runs", "systemctl stop robotd")
    assert not bus.responder.requests


def test_the_bus_of_other_servos_is_left_alone(bus, bench):
    config_for(bus, 'protocol = "feetech"\n')
    report = doctor("--bus", *bench)
    assert_names(report["findings"][0], "config.other_servos", "bus.protocol", "the fork")
    assert not bus.responder.requests


def own_walk(agent):
    path = write_synthetic(agent.state_dir.with_name("mine.onnx"), marked=False)
    agent.ask("robot.loadPolicy", slot="walk", path=str(path))
    agent.settle()
    return path


def replace_file(path):
    write_synthetic(path, seed=9, marked=False)


def edit_config(agent):
    replace_file(path := agent.state_dir.with_name("mine.onnx"))
    agent.config.write_text(f'[policy]\nstand = "{path}"\n{agent.config.read_text()}')


def reload_after(agent, damage):
    damage(own_walk(agent))
    agent.ask("robot.reloadPolicies")
    agent.settle()


def with_a_second_input(path):
    models.with_ports(path, [models.OBS, models.port("extra", [1])], [models.ACTIONS])


def fail_a_step(agent):
    """Its actions are finite at rest, and NaN on a command to walk forward."""
    weights = 0 * models.WEIGHTS
    weights[robot.OBSERVATION_BLOCKS["twist command"].start] = -1
    nodes = [models.node("MatMul", ["obs", "w"], ["x"]), models.node("Sqrt", ["x"], ["actions"])]
    models.save(own_walk(agent), nodes, tensors=[models.constant("w", weights)])
    agent.ask("robot.reloadPolicies")
    agent.settle()
    agent.enable()
    agent.wait_for(
        lambda: agent.notify("robot.move", vx=0.3) or agent.call("duckboard.status")["step_error"]
    )


def block_the_recorder(agent):
    agent.state_dir.mkdir(exist_ok=True)
    (agent.state_dir / "recordings").touch()
    agent.call("duckboard.record")


def gives_nan(path):
    models.linear(path, models.constant("w", models.WEIGHTS * float("nan")))


# fmt: off
FAULTS_BESIDE_THE_AGENT = [
    (lambda a: own_walk(a).unlink(),
     "policy.missing", "mine.onnx: no such file", "duckboard reset walk"),
    (lambda a: reload_after(a, lambda path: path.write_text("<!DOCTYPE html><html>")),
     "policy.not_a_model", "web page", "duckboard reset walk"),
    (lambda a: reload_after(a, gives_nan),
     "policy.step", "finite", "duckboard reset walk"),
    (lambda a: models.hangs_when_opened(own_walk(a)),
     "policy.harmful", "on this file", "duckboard reset walk"),
    (lambda a: with_a_second_input(own_walk(a)),
     "policy.contract", "input", "duckboard reset walk"),
    (lambda a: replace_file(own_walk(a)),
     "daemon.stale_policy", "walk runs another policy", "duckboard load walk"),
    (lambda a: replace_file(a.policy_dir / "roulade.onnx"),
     "daemon.stale_policy", "roulade runs another policy", "duckboard reset roulade"),
    (fail_a_step, "loop.step_failed", "the walk network failed", "another policy"),
    (block_the_recorder, "daemon.recorder", "cannot save", "mend the folder"),
    (edit_config,
     "daemon.stale_policy", "stand runs another policy", "duckboard load stand"),
]
# fmt: on


@rows(FAULTS_BESIDE_THE_AGENT)
def test_a_fault_beside_the_agent_is_named_and_its_fix_works(tmp_path, plant, id, cause, fix):
    with running_agent(tmp_path) as agent:
        plant(agent)
        assert_found_and_fixed(lambda: doctor("--socket", agent.socket), id, cause, fix)


def test_each_state_of_a_healthy_agent_is_named_and_its_command_ends_it(tmp_path):
    def note(id):
        report = doctor("--socket", agent.socket)
        assert faults(report) == []
        return next((each for each in report["findings"] if each["id"] == id), None)

    with running_agent(tmp_path, "[safety]\ndeadman_ms = 86400000\n") as agent:
        report = doctor("--socket", agent.socket)
        assert report["verdict"].endswith("the agent drives a fake body; it is not enabled.")
        assert report["paths"]["config_files"] == [str(agent.config)]
        assert report["paths"]["state_dir"] == str(agent.state_dir)
        assert report["slots"][0]["digest"] == agent.settle()["walk"]["digest"]
        assert agent.call("duckboard.status")["torque"] is None

        run_fix(note("robot.not_enabled"))
        agent.wait_for(lambda: agent.label() == "walk")
        assert note("robot.no_commands")
        agent.ask("robot.move", vx=0.0)
        assert ids(doctor("--socket", agent.socket)) == ["robot.fake_body"]

        agent.ask("robot.do", skill="sit_toggle")
        agent.wait_for(lambda: agent.call("robot.policies")["sitting"])
        seated = note("robot.seated")
        agent.wait_for(lambda: agent.call("robot.safeToRestart")["safe"])
        run_fix(seated)
        agent.wait_for(lambda: agent.label() == "walk")
        assert note("robot.seated") is None


def test_a_fake_body_cannot_pass_strict(tmp_path):
    with running_agent(tmp_path) as agent:
        report = doctor("--strict", "--socket", agent.socket)
    assert (report["exit_code"], faults(report)[0]["id"]) == (1, "robot.fake_body")


def test_the_agent_on_the_bus_is_no_rival_and_its_word_on_the_servos_is_passed_on(tmp_path, bus):
    def fault_ids():
        return [each["id"] for each in faults(doctor("--socket", agent.socket))]

    with running_agent(tmp_path, bus_section(bus), body="bus") as agent:
        # A busy machine can make the agent lose the bus for a moment.
        agent.wait_for(lambda: fault_ids() == [])
        bus.overload(23)
        agent.wait_for(lambda: fault_ids() == ["servos.hardware_error"])
        bus.unplug(12)
        agent.wait_for(lambda: fault_ids() == ["servos.missing"])


def test_an_agent_that_is_not_the_installed_release_is_named(tmp_path):
    card = Card(tmp_path / "card")
    lay_release(card.folder, stand_in_bundle(tmp_path, "99.0.0"))
    with running_agent(card.folder / "home") as agent:
        (finding,) = faults(doctor("--root", card.folder, "--socket", agent.socket))
    assert_names(finding, "daemon.stale_release", "99.0.0 is installed", "restart duckboard")


def test_a_policy_too_slow_for_the_tick_is_named(tmp_path, bench):
    models.looping(tmp_path / "set/velstand.onnx", 30_000)
    report = json.loads(duckboard("doctor", "--json", *bench).stdout)
    slow = next(each for each in report["findings"] if each["id"] == "policy.slow")
    assert slow["severity"] != "note"
    assert_names(slow, "policy.slow", "too slow", "another policy")


def test_a_daemon_that_hangs_is_named_and_the_rest_is_checked(tmp_path):
    with running_agent(tmp_path) as agent:
        agent.process.send_signal(signal.SIGSTOP)
        report = doctor("--socket", agent.socket, "--policy-dir", agent.policy_dir)
    assert_names(report["findings"][0], "daemon.silent", "does not answer", "systemctl restart")
    assert report["slots"][0]["digest"]


def shelf_of(card):
    return VersionStore.of(Kind.RELEASE, paths.Root(card.folder))


def damage_release(card):
    shelf_of(card).keep()
    (card.at(paths.CURRENT_RELEASE) / "deploy/duckboard.service").write_text("bit rot")


def enable_nothing(card):
    shelf_of(card).keep()
    card.at("/etc/systemd/system/multi-user.target.wants/duckboard.service").unlink()


def hand_back_without_a_runtime(card):
    shelf_of(card).keep()
    assert duckboard("service", "hand-back", "--root", card.folder).returncode == 0
    card.at("/usr/lib/libonnxruntime.version").unlink()


# fmt: off
FAULTS_OF_THE_INSTALLATION = [
    (lambda _: None,
     "installation.on_trial", "2.0.0 is on trial", "duckboard release settle"),
    (damage_release,
     "installation.damaged", "duckboard.service has changed", "duckboard release rollback"),
    (enable_nothing,
     "daemon.none_enabled", "no daemon starts", "duckboard service take-over"),
    (hand_back_without_a_runtime,
     "runtime.system_missing", "robotd has no onnxruntime", "duckboard service take-over"),
]
# fmt: on


@rows(FAULTS_OF_THE_INSTALLATION)
def test_a_fault_of_the_installation_is_named_and_its_fix_works(tmp_path, plant, id, cause, fix):
    card = Card(tmp_path / "card")
    lay_release(card.folder, stand_in_bundle(tmp_path, "1.0.0"))
    update = from_folder(Kind.RELEASE, stand_in_bundle(tmp_path, "2.0.0"))
    shelf_of(card).switch(shelf_of(card).add(update))
    plant(card)
    assert_found_and_fixed(lambda: doctor("--root", card.folder), id, cause, fix)


def test_a_release_is_read_inside_the_card_and_never_run(tmp_path):
    card, ran = Card(tmp_path / "card"), tmp_path / "ran"
    trap = dict.fromkeys(("bin/duckboard", "bin/python"), f"#!/bin/sh\ntouch {ran}\n")
    bundle = stand_in_bundle(tmp_path, "1.0.0", files=trap)
    lay_release(card.folder, bundle)
    report = doctor("--root", card.folder)
    assert (report["release"], report["findings"]) == ("1.0.0", [])

    programs = card.at(paths.CURRENT_RELEASE) / "bin"
    shutil.rmtree(programs)
    programs.symlink_to(bundle / "bin")
    report = doctor("--root", card.folder)
    assert_names(report["findings"][0], "installation.damaged", "is missing", "release install")
    assert (report["exit_code"], ran.exists()) == (3, False)


@pytest.mark.parametrize(
    ("code", "id", "cause"),
    [
        ("raise ModuleNotFoundError(name='onnxruntime')", "runtime.missing", "not installed"),
        ("import os; os.kill(os.getpid(), 4)", "runtime.broken", "SIGILL"),
        (None, "runtime.too_old", "1.20.1"),
    ],
)
def test_without_a_usable_onnxruntime_the_rest_is_still_checked(tmp_path, code, id, cause):
    card = Card(tmp_path / "card")
    card.override("stand").write_text("<!DOCTYPE html><html>")
    (tmp_path / "onnxruntime.py").write_text(code or "")
    packages = tmp_path if code else install_pinned("ort-1.20.1")
    report = doctor("--root", card.folder, env={"PYTHONPATH": str(packages)})
    assert (report["exit_code"], ids(report)) == (3, [id, "policy.not_a_model"])
    assert_names(report["findings"][0], id, cause, "bundle")
    assert report["slots"][0]["digest"]


def test_an_onnxruntime_that_hangs_costs_only_the_checks_that_need_it(tmp_path, socket_path):
    card = Card(tmp_path / "card")
    (tmp_path / "onnxruntime.py").write_text("import time; time.sleep(3600)")
    with stock_robotd(socket_path):
        options = "--root", card.folder, "--socket", socket_path, "--timeout", 20
        report = doctor(*options, env={"PYTHONPATH": str(tmp_path)})
    hung = [(each["id"], each["check"]) for each in faults(report)]
    assert hung == [("check.hung", "runtime"), ("check.hung", "policies")]


def test_a_read_that_hangs_does_not_keep_doctor_from_ending(tmp_path):
    card = Card(tmp_path / "card")
    sensor = card.at("/sys/class/thermal/thermal_zone1/temp")
    os.mkfifo(sensor)
    done = duckboard("doctor", "--root", card.folder, "--timeout", 2)
    assert done.returncode == 1
    assert "[check.hung] the board check did not finish" in done.stdout


def test_a_program_that_eats_the_cpu_and_an_unset_clock_are_named(bench, monkeypatch, socket_path):
    # On a busy machine, the spinner gets little of a core and is not the only one.
    monkeypatch.setattr(processes, "ONE_PROGRAM_LIMIT", 0.001)
    monkeypatch.setattr(board, "EARLIEST_DATE", board.EARLIEST_DATE.replace(year=9999))
    spin = ["sh", "-c", f"{sys.executable} -c 'while True: pass' & echo $!; wait"]
    with subprocess.Popen(spin, stdout=subprocess.PIPE) as shell:
        pid = int(shell.stdout.readline())
        try:
            monkeypatch.setattr(processes.psutil, "pids", lambda: [pid])
            request = DoctorOptions(socket=socket_path, config_file=bench[3], policy_dir=bench[5])
            found = {each["id"]: each for each in examine(request).to_json()["findings"]}
        finally:
            os.kill(pid, signal.SIGKILL)
    assert_names(found["board.cpu_busy"], "board.cpu_busy", f"(pid {pid})", f"renice 19 -p {pid}")
    assert_names(found["board.clock_unset"], "board.clock_unset", "not been set", "date -u -s")

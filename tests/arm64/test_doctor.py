"""doctor from the ARM64 bundle, on a whole emulated system."""

import json
import re

from tests.arm64.test_service import AS_NOBODY, AS_OPERATOR
from tests.support.doctor import assert_names, faults

RELEASE = "/var/lib/robot/duckboard/current"


def doctor(robot, user=""):
    done = robot.run(f"{user} duckboard doctor --json --timeout 500", check=False)
    report = json.loads(done.stdout)
    assert (done.returncode == 0, done.stderr) == (report["ok"], "")
    # An emulated CPU on a busy machine is slow, and that says nothing about the board.
    findings = [each for each in report["findings"] if each["id"] != "board.cpu_busy"]
    return report | {"findings": findings}


def test_a_healthy_robot_has_no_warning_and_root_is_not_needed(robot):
    report = doctor(robot, AS_OPERATOR)

    assert faults(report) == []
    assert report["verdict"].startswith("Will it walk? Not now: the agent drives a fake body")
    assert report["release"] == report["daemon"]["version"]
    assert report["daemon"]["pid"] == int(robot.unit("duckboard", "MainPID"))
    assert report["slots"][0]["digest"] == robot.call("robot.policies")["slots"][0]["digest"]
    assert {check["name"]: check["status"] for check in report["checks"]}["installation"] == "ok"


def test_a_user_outside_the_group_is_told_so_and_gets_the_other_checks(robot):
    report = doctor(robot, AS_NOBODY)

    assert_names(report["findings"][0], "daemon.forbidden", "/run/robotd.sock", "usermod -aG robot")
    assert (report["will_walk"], bool(report["slots"][0]["digest"])) == (None, True)


def test_faults_of_the_running_system_are_named(robot):
    old = robot.unit("duckboard", "MainPID")
    robot.run(f"kill -KILL {old}")
    robot.wait_for(lambda: robot.unit("duckboard", "MainPID") not in (old, "0"))
    robot.wait_until_healthy()
    robot.run(f"echo >>{RELEASE}/deploy/robotd.example.toml; date -s 1999-01-01")
    robot.run("chgrp root /run/robotd.sock")
    state = "/var/lib/robot/duckboard"
    robot.run(f"mount --bind {state} {state} && mount -o remount,bind,ro {state}")

    damaged, *warnings = faults(doctor(robot))

    assert_names(damaged, "installation.damaged", "example.toml has changed", "release install")
    restarts, permissions, read_only, clock = warnings
    assert_names(restarts, "daemon.restarts", "once", "journalctl -u duckboard")
    assert_names(permissions, "daemon.socket_permissions", "the group robot", "chgrp robot")
    assert_names(read_only, "board.state_read_only", "mounted read-only", "dmesg")
    assert_names(clock, "board.clock_unset", "1999-01-01", "date -u -s")


def test_a_login_on_the_servo_port_is_named_and_its_fix_works(robot):
    robot.run("systemctl stop duckboard; : >/var/lib/robot/duckboard/agent.env")
    # These policies were trained for the prototype, so the twin would add a warning of its own.
    robot.run(r"printf '\n[duckboard]\ntrial = false\n' >>/var/lib/robot/robotd.toml")
    robot.run("systemctl unmask serial-getty@ttyS2 && systemctl start serial-getty@ttyS2")
    robot.run("systemctl start duckboard")
    robot.wait_for(lambda: robot.health().get("degraded"))

    screen = robot.run("duckboard doctor --timeout 500", check=False).stdout
    print(screen)

    assert screen.startswith("Will it walk? No: a login console runs on the servo port /dev/ttyS2.")
    assert screen.count("FAILED [") == 1
    robot.run(re.search(r"run: +sudo (systemctl mask .*)", screen)[1])
    # The emulated port has no servos behind it.
    robot.wait_for(lambda: robot.health()["bus"].get("missing"))
    assert [each["id"] for each in faults(doctor(robot))] == ["servos.unpowered"]

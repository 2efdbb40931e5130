"""duckboard.service under a real systemd."""

AS_OPERATOR = "setpriv --reuid duck --regid duck --init-groups"
AS_NOBODY = "setpriv --reuid nobody --regid nogroup --clear-groups"


def signal_and_await_a_new_agent(robot, signal):
    old = robot.unit("duckboard", "MainPID")
    assert robot.unit("duckboard", "NRestarts") == "0"

    robot.run(f"kill -{signal} {old}")

    robot.wait_for(lambda: "duckboard.service: Scheduled restart job" in robot.log("journal"))
    robot.wait_until_healthy()
    assert robot.unit("duckboard", "MainPID") not in (old, "0")
    assert robot.unit("duckboard", "NRestarts") == "1"


def test_systemd_brings_back_an_agent_that_was_killed(robot):
    signal_and_await_a_new_agent(robot, "KILL")

    assert "duckboard.service: Failed with result 'signal'" in robot.log("journal")


def test_the_watchdog_brings_back_an_agent_that_has_stopped(robot):
    signal_and_await_a_new_agent(robot, "STOP")

    assert "duckboard.service: Watchdog timeout" in robot.log("journal")


def test_earlier_crashes_do_not_delay_the_next_restart(robot):
    crashing = b"[Service]\nExecStart=\nExecStart=/bin/false\n"
    robot.put(crashing, "/run/systemd/system/duckboard.service.d/crash.conf")
    robot.run("systemctl daemon-reload && systemctl kill --signal KILL duckboard")

    robot.wait_for(lambda: int(robot.unit("duckboard", "NRestarts")) > 4)

    assert robot.unit("duckboard", "RestartUSecNext") == "1s"


def test_the_socket_is_for_root_and_the_group_robot(robot):
    connect = "socat -u /dev/null UNIX:/run/robotd.sock"

    assert robot.run("stat -c '%U:%G %a' /run/robotd.sock").stdout == "root:robot 660\n"
    assert robot.run(f"{AS_OPERATOR} {connect}", check=False).returncode == 0
    assert "Permission denied" in robot.run(f"{AS_NOBODY} {connect}", check=False).stderr


def test_the_tick_outranks_the_agents_other_threads_and_the_gate_stays_ordinary(robot):
    agent = robot.unit("duckboard", "MainPID")
    threads = map(str.split, robot.run("ps -eLo unit=,pid=,class=,rtprio=").stdout.splitlines())
    ours = [(pid == agent, *rank) for unit, pid, *rank in threads if unit == "duckboard.service"]

    assert ours.count((True, "FF", "50")) == 1
    assert {row[1:] for row in ours} <= {("FF", "50"), ("RR", "1"), ("TS", "-")}
    assert {row[1] for row in ours if not row[0]} == {"TS"}


def test_an_operator_loads_a_policy_through_the_sandbox(robot, shared):
    robot.put(shared / "policies/duck/walk_rough.onnx", "/tmp/rough.onnx")

    robot.run(f"{AS_OPERATOR} env HOME=/home/duck duckboard load walk /tmp/rough.onnx")

    walk = robot.call("robot.policies")["slots"][0]
    assert walk["digest"] == robot.run("sha256sum /tmp/rough.onnx").stdout.split()[0]
    assert walk["path"] in robot.run("cat /var/lib/robot/robotd.toml").stdout


def test_systemd_finds_nothing_wrong_in_the_units(robot):
    done = robot.run("systemd-analyze verify /etc/systemd/system/duckboard*.service")

    assert done.stdout + done.stderr == ""

"""report, record, monitor and bench from the ARM64 bundle, on a whole emulated system."""

import base64
import json

from tests.support.reports import SECRETS, leaks, unpacked


def test_the_report_has_the_real_journal_a_recording_and_plots_but_no_secret(robot):
    robot.put(f'[wifi]\npsk = "{SECRETS["wifi"]}"\n'.encode(), "/var/lib/robot/robotd.toml")
    # As the agent's own unit would log it.
    said = f"joined with {SECRETS['wifi']}, token={SECRETS['journal']}"
    robot.run(f"systemd-run --unit=duckboard-said /bin/sh -c 'echo {said}; sleep 600'")
    robot.wait_for(lambda: f": {said}" in robot.log("journal"))
    robot.run("journalctl --sync")
    recording = robot.run("duckboard record").stdout.strip()

    robot.run("duckboard report --timeout 500 --out /run/report.tar.gz")
    files = unpacked(base64.b64decode(robot.run("base64 /run/report.tar.gz").stdout))

    assert leaks(files) == set()
    assert b"joined with [redacted], token=[redacted]" in files["journal.txt"]
    assert b"starts on the fake body" in files["journal.txt"]
    assert recording.removeprefix("/var/lib/robot/duckboard/") in files
    assert b'data-plot="knee"' in files["report.html"]
    assert json.loads(files["findings.json"])["left_out"] == []
    assert json.loads(files["versions.json"])["examiner"]["machine"] == "aarch64"


def test_the_bundle_has_what_monitor_and_bench_import(robot):
    on_a_terminal = "import pty; pty.spawn(['duckboard', 'monitor', '--count=1'])"
    python = "/var/lib/robot/duckboard/current/bin/python"
    assert "right_ankle" in robot.run(f'TERM=xterm {python} -c "{on_a_terminal}"').stdout
    done = robot.run("duckboard bench --slot walk --steps 5 --json", check=False)
    assert [slot["slot"] for slot in json.loads(done.stdout)["slots"]] == ["walk"]

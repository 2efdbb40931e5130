"""The practice robot, used from a terminal as a person would."""

import os
import pty
import select
import subprocess
import sys

import pytest

from tests.support.commands import CHECKOUT
from tests.support.guest import TIMEOUT_S
from tests.support.waiting import wait_for


@pytest.mark.release
def test_the_practice_robot_gives_a_root_shell_beside_a_healthy_agent(tmp_path):
    terminal, its_end = pty.openpty()
    shown = bytearray()

    def wait_to_see(text):
        def seen():
            while select.select([terminal], [], [], 0.2)[0]:
                shown.extend(os.read(terminal, 4096))
            assert board.poll() is None, shown.decode(errors="replace")
            return text in shown

        wait_for(seen, TIMEOUT_S, lambda: shown.decode(errors="replace"))

    with subprocess.Popen(
        [sys.executable, "-m", "tools", "board"],
        cwd=CHECKOUT,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdin=its_end,
        stdout=its_end,
        stderr=its_end,
    ) as board:
        try:
            wait_to_see(b"root@duck")
            os.write(terminal, b"until duckboard status; do sleep 5; done; echo on-$(uname -m)\n")
            wait_to_see(b"on-aarch64")
            assert b"velstand.onnx" in shown

            os.write(terminal, b"sudo fallocate -l 250M /var/tmp/x; echo $?-$(uname -s)\n")
            wait_to_see(b"-Linux")
            assert b"0-Linux" in shown

            os.write(terminal, b"poweroff\n")
            assert board.wait(TIMEOUT_S) == 0
        finally:
            board.terminate()
            os.close(terminal)
            os.close(its_end)

    assert list(tmp_path.iterdir()) == []

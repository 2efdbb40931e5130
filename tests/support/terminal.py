"""`duckboard drive` on a real pseudo-terminal."""

import contextlib
import os
import select
import subprocess
import termios

from duckboard.client.connection import Connection
from tests.support.commands import DUCKBOARD
from tests.support.waiting import wait_for


def requested(agent):
    """The deadman leaves this as it was, so only a stop can zero it."""
    with Connection(agent.socket, 60) as client:
        return next(client.states())["move"]["requested"]


class Terminal:
    def __init__(self, agent, *arguments):
        self.agent, self.text = agent, ""
        self.keys, self.device = os.openpty()
        self.settings = termios.tcgetattr(self.device)
        # setsid makes it the controlling terminal, so that a hang-up sends a real SIGHUP.
        command = [
            "setsid",
            "--ctty",
            *DUCKBOARD,
            "drive",
            *(arguments or ("--socket", agent.socket)),
        ]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.device)
        self.process = subprocess.Popen(command, **streams)

    def type(self, keys):
        os.write(self.keys, keys.encode())

    def read(self):
        while select.select([self.keys], [], [], 0)[0]:
            self.text += os.read(self.keys, 65536).decode(errors="replace")
        return self.text

    def shows(self, text):
        wait_for(lambda: text in self.read(), explain=self.read)

    def hold(self, key, twist):
        wait_for(lambda: self.type(key) or requested(self.agent) == twist, explain=self.read)

    def ends(self):
        code = self.process.wait(60)
        assert "Traceback" not in self.read()
        assert termios.tcgetattr(self.device) == self.settings
        return code


@contextlib.contextmanager
def driving(agent, *arguments, until="speed 2 of 3"):
    terminal = Terminal(agent, *arguments)
    try:
        terminal.shows(until)
        yield terminal
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.keys)
        os.close(terminal.device)

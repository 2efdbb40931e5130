import contextlib
import json
import socket
import subprocess
import sys


class Simulator:
    def __init__(self, process):
        self.process = process
        self.port = int(process.stdout.readline())
        self.body = f"sim:127.0.0.1:{self.port}"

    def read(self):
        """The duck's `trunk`, `falls` and `sim_time`."""
        return self._ask(op="read")

    def tell(self, **request):
        assert self._ask(**request) == {}

    def knock_over(self):
        self.tell(op="push", velocity=[-1.5, 0])

    def _ask(self, **request):
        with socket.create_connection(("127.0.0.1", self.port)) as link:
            link.sendall(json.dumps(request).encode() + b"\n")
            return json.loads(link.makefile().readline())


@contextlib.contextmanager
def simulator(shared, port=0, hand="once", unit=None):
    """The judge: the robot as it is trained, in code that is not ours. A write is a tick."""
    command = [sys.executable, shared / "sim/body_server.py", "--body=trained", f"--port={port}"]
    command += ["--unit", json.dumps(unit)] if unit else []
    with subprocess.Popen([*command, f"--hand={hand}"], stdout=subprocess.PIPE) as process:
        try:
            yield Simulator(process)
        finally:
            process.kill()

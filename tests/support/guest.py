"""A whole ARM64 system under QEMU, for tests to run commands in."""

import json
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

from duckboard.protocol import jsonrpc
from tests.support.waiting import wait_for
from tools.guest.board import board_command, log_file
from tools.guest.channel import Channel
from tools.guest.disk import copy_disk

DUCKBOARD = "/var/lib/robot/duckboard/current/bin/duckboard"
TIMEOUT_S = 1200  # only a guard against a hang
# For the reference material's policies/duck, which has other names than the official set.
DUCK_CONFIG = """\
[policy]
walk = "walk.onnx"
stand = "stand.onnx"
ground_pick = "ground_pick.onnx"
sitstand = "none"
kick_left = "none"
kick_right = "none"
roulade = "none"
"""

_AWAIT_STARTUP = (
    "until systemctl is-system-running --wait | grep -qE 'running|degraded|maintenance';"
    " do sleep 1; done"
)


class Guest:
    """Boots a private copy of a disk image, or resumes a folder that `freeze` wrote."""

    running = ()  # whose logs a failing test shows

    def __init__(self, source, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        frozen = source.is_dir()
        self.disk = copy_disk(source / "disk.img" if frozen else source, self.folder / "disk.img")
        if frozen:
            for log in source.glob("*.log"):
                shutil.copy(log, self.folder)
        self._memory = source / "memory" if frozen else None
        self._qemu = None

    def __enter__(self):
        Guest.running += (self,)
        try:
            self.power_on()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, _type, error, _traceback):
        if error:
            error.add_note(self.explain())
        Guest.running = tuple(guest for guest in Guest.running if guest is not self)
        self.power_off()
        self.disk.unlink(missing_ok=True)

    def run(self, command, *, check=True, stdin=b"", limit_s=TIMEOUT_S):
        """Run a shell command as root. The result has `returncode`, `stdout` and `stderr`."""
        done = self._channel.run(command, stdin, limit_s)
        assert not (check and done.returncode), (
            f"`{command}` ended with status {done.returncode}\n{done.stdout}\n{done.stderr}"
        )
        return done

    def put(self, file, dest):
        """Copy a file (a Path), or bytes, to the path `dest`. Nothing is synced."""
        content = file if isinstance(file, bytes) else Path(file).read_bytes()
        folder, dest = shlex.quote(str(Path(dest).parent)), shlex.quote(str(dest))
        self.run(f"mkdir -p {folder} && dd of={dest} bs=1M status=none", stdin=content)

    def unit(self, name, field="ActiveState"):
        return self.run(f"systemctl show --value -p {field} {name}").stdout.strip()

    def call(self, method, **params):
        """The result of one call on the robot's socket, or None. Far cheaper than the CLI."""
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        # The sender stays open until the answer has come, as a real client does.
        client = 'SYSTEM:"cat /run/request; head -n1 >/run/answer"'
        script = f"cat >/run/request; : >/run/answer; socat -T 60 UNIX:/run/robotd.sock {client}"
        answer = self.run(f"{script}; cat /run/answer", stdin=f"{request}\n".encode()).stdout
        return json.loads(answer).get("result") if answer else None

    def hello(self):
        return self.call("hello", api_version=jsonrpc.API_VERSION) or {}

    def health(self):
        return self.call("robot.health") or {}

    def wait_for(self, condition):
        """Like `waiting.wait_for`, but leaves the guest time to work between two questions."""

        def ask_then_rest():
            started = time.monotonic()
            return condition() or time.sleep(1 + 3 * (time.monotonic() - started))

        return wait_for(ask_then_rest, TIMEOUT_S)

    def wait_until_healthy(self):
        self.wait_for(lambda: self.health().get("healthy"))

    def reboot(self):
        """Shut down cleanly, and boot again."""
        self.run("(sleep 0.2; systemctl start --no-block reboot.target) &")
        self._qemu.wait(TIMEOUT_S)
        self.power_off()
        self.power_on()

    def cut_power(self):
        """Lose whatever the guest had not written to its disk, and boot again."""
        self.power_off()
        self.power_on()

    def power_on(self):
        """Return once systemd has finished starting, whether or not every unit has succeeded."""
        memory, self._memory = self._memory, None
        self._channel = Channel()
        self._monitor, monitor_end = socket.socketpair()
        ends = {"channel": self._channel.guest_end, "monitor": monitor_end}
        command = [*board_command(self.disk, self.folder), "-no-reboot"]
        command += ["-chardev", log_file("console", self.folder), "-serial", "chardev:console"]
        for name, end in ends.items():
            command += ["-chardev", f"socket,id={name},fd={end.fileno()}"]
        command += ["-mon", "monitor,mode=control"]
        if memory:
            command += ["-incoming", f"file:{memory}"]
        with (self.folder / "qemu.log").open("ab") as log:
            self._qemu = subprocess.Popen(
                # QEMU must not outlive a test run that is killed.
                ["setpriv", "--pdeathsig", "KILL", *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[end.fileno() for end in ends.values()],
            )
        for end in ends.values():
            end.close()
        self._answers = self._monitor.makefile()
        self._ask_qemu("qmp_capabilities")
        if memory:
            wait_for(lambda: self._ask_qemu("query-status")["status"] != "inmigrate", TIMEOUT_S)
            self._ask_qemu("cont")
        else:
            self._channel.wait_until_ready(TIMEOUT_S)
            self.run(_AWAIT_STARTUP)

    def power_off(self):
        """SIGKILL for QEMU. `disk` can then be read or changed, before `power_on`."""
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._qemu = None
            for link in (self._channel, self._answers, self._monitor):
                link.close()

    def freeze(self, folder):
        """Keep the memory and the disk in `folder`, from which any number can resume, and go on."""
        folder.mkdir(parents=True, exist_ok=True)
        self._ask_qemu("stop")
        self._ask_qemu("migrate-set-parameters", **{"max-bandwidth": 1 << 40})
        self._ask_qemu("migrate", uri=f"file:{folder / 'memory'}")
        wait_for(lambda: self._ask_qemu("query-status")["status"] == "postmigrate", TIMEOUT_S)
        copy_disk(self.disk, folder / "disk.img")
        for log in self.folder.glob("*.log"):
            shutil.copy(log, folder)
        self._ask_qemu("cont")
        return folder

    def log(self, name):
        """`console`, `journal`, `servos` (what was written to /dev/ttyS2) or `qemu`; all boots."""
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def explain(self):
        return "\n".join(
            "\n".join([f"--- {log.name} ---", *log.read_text(errors="replace").splitlines()[-80:]])
            for log in sorted(self.folder.glob("*.log"))
        )

    def _ask_qemu(self, command, **arguments):
        self._monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        for answer in map(json.loads, self._answers):
            assert "error" not in answer, answer
            if "return" in answer:
                return answer["return"]
        raise ConnectionError("the emulator has ended")

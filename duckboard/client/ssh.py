"""Reaches a robot through the user's own ssh and its config. The robot needs only sshd and sh."""

import contextlib
import errno
import os
import re
import shutil
import signal
import subprocess
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from duckboard.client.errors import DaemonUnreachable, HostUnreachable, unreachable
from duckboard.errors import ConfigFault, InstallationFault

# ssh puts the host and the user into a ProxyCommand, which a shell reads.
_HOST = re.compile(r"(ssh://)?(\w[\w.+@-]*@)?[\w\[:][\w.:%\[\]-]*")
_OPTIONS = ("-T", "-oRemoteCommand=none", "-oConnectTimeout=20")
# The only text that the robot's shell ever parses. A command's words follow on standard input, one
# a line, so that none of them needs quoting.
_RUN_WORDS = """sh -c 'while IFS= read -r w && [ -n "$w" ]; do set -- "$@" "$w"; done; exec "$@"'"""
# A failed forward does not say why, so the socket is looked at first. Then this waits for our end.
_HOLD_OPEN = (
    'if [ -S "$1" ] && [ -w "$1" ]; then s=OK; elif [ -S "$1" ]; then s=EACCES; else s=ENOENT; fi; '
    'echo; echo "duckboard-socket $s"; read -r _'
)
FAILED = 255
_ENDING_S = 0.3  # ssh closes its connections a moment before it has ended
ALONE = ("-oClearAllForwardings=yes", "-oControlMaster=no")


class BadAddress(ConfigFault):
    code = "host.invalid"


class NoSsh(InstallationFault):
    code = "host.no_ssh"


class Tunnel:
    """Forwards the robot's socket to `entrance`, which takes any number of connections."""

    def __init__(self, host: str, path: Path) -> None:
        self.host, self._path = host, path
        if not path.is_absolute() or re.search(r"[\]\\%$]", str(path)):
            raise BadAddress(
                "ssh cannot forward a socket with this path",
                expected="an absolute path without ], \\, % or $",
                found=str(path),
                fix="give the socket's whole path on the robot",
                path=path,
            )
        with contextlib.ExitStack() as held:
            # Not in TMPDIR, which can be too deep for a socket's path.
            folder = tempfile.mkdtemp(prefix="duckboard-", dir="/tmp")
            held.callback(shutil.rmtree, folder, ignore_errors=True)
            self.entrance = Path(folder, "robot.sock")
            self._log = held.enter_context(tempfile.TemporaryFile("a+b"))
            words, forward = ["sh", "-c", _HOLD_OPEN, "sh", path], f"-L{self.entrance}:[{path}]"
            master, self._sharing = _share_login(host, Path(folder, "login"))
            if not self._sharing:  # the user's own connection outlives us, and so would the forward
                held.callback(_ask_ssh, host, "-Ocancel", forward)
            options = [forward, *master, *self._sharing]
            with _shielded():
                self._ssh = _start(host, words, options, stdout=subprocess.PIPE, stderr=self._log)
                held.callback(_end, self._ssh)
            self._await_socket(header(words))
            self.close = weakref.finalize(self, held.pop_all().close)

    def run(
        self, words: Sequence[object], given: bytes = b""
    ) -> subprocess.CompletedProcess[bytes]:
        return run(self.host, words, given, self._sharing)

    def explain(self, error: Exception) -> DaemonUnreachable:
        """An error at our end of the tunnel never shows that the robot has no daemon."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._ssh.wait(_ENDING_S)
            cut = failure(self.host, _last_words(self._log) or "the link was cut")
            cut.fix += "; what the robot had accepted still applies, as `duckboard status` shows"
            return cut
        reason = _last_words(self._log) or getattr(error, "strerror", None) or str(error)
        return unreachable(ConnectionError(reason), self._path, self.host)

    def _await_socket(self, opening: bytes) -> None:
        assert self._ssh.stdin
        assert self._ssh.stdout
        with contextlib.suppress(BrokenPipeError):
            os.write(self._ssh.stdin.fileno(), opening)
        for line in self._ssh.stdout:  # a login script may print first
            match line.split():
                case [b"duckboard-socket", b"OK"]:
                    return
                case [b"duckboard-socket", b"EACCES" | b"ENOENT" as name]:
                    number = getattr(errno, name.decode())
                    raise unreachable(OSError(number, os.strerror(number)), self._path, self.host)
        self._ssh.wait()
        raise failure(self.host, _last_words(self._log) or "it ended without a word")


def run(
    host: str, words: Sequence[object], given: bytes = b"", options: Sequence[str] = ()
) -> subprocess.CompletedProcess[bytes]:
    """Run a command on the robot, with `given` as its standard input."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with _start(host, words, [*ALONE, *options], **pipes) as ssh:
        out, said = ssh.communicate(header(words) + given)
    if ssh.returncode == FAILED or ssh.returncode < 0:
        raise failure(host, said.decode(errors="replace").strip() or "the link was cut")
    return subprocess.CompletedProcess(ssh.args, ssh.returncode, out, said)


def start_shielded(
    host: str, words: Sequence[object], options: Sequence[str]
) -> subprocess.Popen[bytes]:
    """The caller sends `header(words)` first."""
    with _shielded():
        return _start(host, words, options, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@contextlib.contextmanager
def _shielded() -> Iterator[None]:
    """The terminal signals ssh too, which must live until our last stop has gone through it."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    from_terminal = {signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, from_terminal)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _share_login(host: str, control: Path) -> tuple[list[str], list[str]]:
    """Options for the first ssh, and for every one, so that a password is asked for only once."""
    settings = dict(line.partition(" ")[::2] for line in _ask_ssh(host, "-G").splitlines())
    if "controlpath" not in settings:
        return ["-oControlMaster=yes", "-oControlPersist=no"], [f"-S{control}"]
    # The user's config shares logins itself. But none of theirs may hang on an ssh that we end.
    return (["-oControlMaster=no"] if settings.get("controlpersist") == "no" else []), []


def _ask_ssh(host: str, *options: str) -> str:
    with _ssh(options, host, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as ssh:
        return ssh.communicate()[0].decode(errors="replace")


def _start(
    host: str, words: Sequence[object], options: Sequence[str], **pipes: Any
) -> subprocess.Popen[bytes]:
    _require_printable(words)
    return _ssh([*_OPTIONS, *options], host, _RUN_WORDS, **pipes)


def _require_printable(words: Sequence[object]) -> None:
    if wrong := [word for word in map(str, words) if not (word and word.isprintable())]:
        raise BadAddress(
            f"{wrong[0]!r:.200} cannot be sent to the robot",
            expected="a printable name",
            found=f"{wrong[0]!r:.200}",
            fix="give a path without control characters",
        )


def _ssh(options: Sequence[str], host: str, *command: str, **pipes: Any) -> subprocess.Popen[bytes]:
    if not _HOST.fullmatch(host):
        raise BadAddress(
            f"{host!r:.200} is not a host",
            expected="[USER@]HOST, ssh://[USER@]HOST:PORT, or a name from ~/.ssh/config",
            found=f"{host!r:.200}",
            fix="correct --host or DUCKBOARD_HOST; ssh's own options go in ~/.ssh/config",
        )
    try:
        return subprocess.Popen(
            ["ssh", *options, "--", host, *command], stdin=subprocess.PIPE, **pipes
        )
    except FileNotFoundError:
        raise NoSsh(
            "--host needs ssh, which is not installed",
            expected="ssh on the PATH",
            found="none",
            fix="install OpenSSH's client",
        ) from None


def header(words: Sequence[object]) -> bytes:
    _require_printable(words)
    return "".join(f"{word}\n" for word in (*words, "")).encode()


def _end(ssh: subprocess.Popen[bytes]) -> None:
    with ssh:
        ssh.terminate()


def _last_words(log: IO[bytes]) -> str:
    log.seek(0)
    return " ".join(log.read().decode(errors="replace").splitlines()[-2:]).strip()


def failure(host: str, said: str) -> HostUnreachable:
    hint = "; a port is written ssh://HOST:PORT" if re.fullmatch(r"[^:]+:\d+", host) else ""
    return HostUnreachable(
        f"ssh to {host} failed: {said[-300:]}",
        expected="a login on the robot",
        found=said[-300:],
        fix=f"check the link, and see that `ssh {host}` logs in{hint}; for another card at the "
        "same address, `ssh-keygen -R ADDRESS` forgets the last one's host key",
    )

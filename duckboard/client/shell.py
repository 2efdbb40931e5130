"""One login on a robot that runs command after command, so each password is asked for once.

It needs only pipes, since Windows' ssh cannot share a login. A request is a line with the login's
token, and then its words, one a line. The answer ends with a NUL and the token, on both streams.
"""

import contextlib
import queue
import secrets
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import IO, Self

from msgspec import Struct

from duckboard.client import ssh
from duckboard.errors import Fault, RobotFault

# What a running command is sent, a line each. The shell skips those that it leaves unread.
BEAT, TYPED, NO_MORE, INTERRUPT = b".", b">", b"$", b"!"
_BEAT_S = 0.5
_CLEAN_UP_S = 120
_OUT, _ERR, _CTRL_C = 0, 1, 2
_CHUNK_BYTES = 1 << 16
_KEEP_ALIVE = ("-oServerAliveInterval=5", "-oServerAliveCountMax=4")

_AS_ROOT = '[ "$(id -u)" = 0 ] && exec "$@"; exec sudo -S -p "$0" -u root "$@"'
# It outlives the link, so that a command reaches its end, and the folder is then deleted.
_SERVE = (
    "trap '' HUP PIPE; trap 'rm -rf \"$d\"' EXIT; trap 'exit 1' TERM; d=; umask 022; cd /; "
    "unset DUCKBOARD_HOST; "
    'end() { printf "\\000%s %s\\n" "$0" "$1"; printf "\\000%s \\n" "$0" >&2; }; '
    'enter() { d=$(mktemp -d /var/tmp/duckboard-incoming.XXXXXX) && cd "$d"; }; '
    # dd may read less than it is asked to, but never more. Not every busybox has `head -c`.
    'put() { : >"$1" || exit; n=$2; while [ "$n" -gt 0 ]; do b=$((n < 65536 ? n : 65536)); '
    'e=$(dd bs=$b count=$((n / b)) 2>&1 >>"$1") || { echo "$e" | sed 1q >&2; exit 1; }; '
    'm=$(($2 - $(wc -c <"$1"))); [ "$m" -lt "$n" ] || exit; n=$m; done; }; '
    'end 0; while IFS= read -r w; do [ "$w" = "$0" ] || continue; set --; '
    'while IFS= read -r w || exit; [ -n "$w" ]; do set -- "$@" "$w"; done; "$@"; end $?; done'
)

Show = Callable[[bytes], None]


class SudoRefused(RobotFault):
    code = "host.sudo"


class CommandFailed(RobotFault):
    code = "host.command_failed"


class Done(Struct, frozen=True):
    status: int
    out: bytes
    err: bytes


class Shell:
    """With `ask_password`, the commands run as root. It is called only if sudo asks."""

    def __init__(self, host: str, ask_password: Callable[[], str] | None = None) -> None:
        self.host, self._token = host, secrets.token_hex(8)
        self._heard: queue.SimpleQueue[tuple[int, bytes]] = queue.SimpleQueue()
        self._sending, self._talking, self._has_folder = threading.Lock(), False, False
        self._ask_password, self.asked_for_password = ask_password, False
        self._prompt = f"password-{self._token}"
        words = ["sh", "-c", _SERVE, self._token]
        if ask_password:
            words = ["sh", "-c", _AS_ROOT, self._prompt, *words]
        self._ssh = ssh.start_shielded(host, words, [*ssh.ALONE, *_KEEP_ALIVE])
        for stream, pipe in enumerate((self._ssh.stdout, self._ssh.stderr)):
            threading.Thread(target=self._listen, args=(stream, pipe), daemon=True).start()
        self._logged_in, self._busy = False, True
        try:
            self._send(ssh.header(words))
            self._await_end()
        except BaseException:
            self.close()
            raise
        self._logged_in = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Waits for the robot to clean up. A command that still runs is left to it."""
        assert self._ssh.stdin
        self._talking = False
        with contextlib.suppress(OSError):
            self._ssh.stdin.close()
        try:
            self._ssh.wait(1 if self._busy else _CLEAN_UP_S)
        except subprocess.TimeoutExpired:
            self._ssh.terminate()
            self._ssh.wait()

    def run(self, *words: object) -> Done:
        self._request(words)
        return self._await_end()

    def must(self, *words: object) -> bytes:
        done = self.run(*words)
        if done.status:
            raise self.failure(done.err)
        return done.out

    def read(self, path: PurePosixPath) -> bytes | None:
        done = self.run("cat", path)
        return None if done.status else done.out

    def put(self, name: str, file: IO[bytes], size: int, sent: Callable[[int], object]) -> str:
        """Into a folder that goes with this login. Returns the path for later commands."""
        if not self._has_folder:
            # A power cut, or a link that went silent, leaves its folder behind.
            old = ("-maxdepth", "1", "-name", "duckboard-incoming.*", "-mmin", "+60")
            self.run("find", "/var/tmp/", *old, "-exec", "rm", "-rf", "{}", ";")
            self.must("enter")
            self._has_folder = True
        self._request(["put", f"./{name}", size])
        while (chunk := file.read(_CHUNK_BYTES)) and self._send(chunk):
            sent(len(chunk))
        self._await_end()
        return f"./{name}"

    def talk(
        self,
        words: Sequence[object],
        variables: Mapping[str, str],
        shows: tuple[Show | None, Show | None],
        typed: Iterable[bytes],
        *,
        interruptible: bool = False,
    ) -> Done:
        """Run a command whose output is shown as it comes, and which may ask the person."""
        self._request(["env", *(f"{name}={value}" for name, value in variables.items()), *words])
        self._talking = True
        threading.Thread(target=self._relay, args=(typed,), daemon=True).start()
        ended = threading.Event()
        threading.Thread(target=self._beat, args=(ended,), daemon=True).start()
        usual = signal.getsignal(signal.SIGINT)
        if interruptible:
            # As an exception, it could arrive while a line is shown, and end only this side.
            signal.signal(signal.SIGINT, lambda *_: self._heard.put((_CTRL_C, b"")))
        try:
            return self._await_end(shows)
        finally:
            if interruptible:
                signal.signal(signal.SIGINT, usual)
            self._talking = False
            ended.set()

    def failure(self, said: bytes) -> Fault:
        found = _last_words(said)
        return CommandFailed(
            f"a step failed on {self.host}: {found}",
            expected="that the robot has the usual programs, and room in /var/tmp",
            found=found,
            fix="mend what is named, and run this again",
        )

    def _request(self, words: Sequence[object]) -> None:
        self._busy = True
        self._send(ssh.header([self._token, *words]))

    def _send(self, content: bytes, *, aside: bool = False) -> bool:
        """False once the link is gone, which the wait for the answer then explains."""
        assert self._ssh.stdin
        with self._sending, contextlib.suppress(OSError, ValueError):
            if self._talking or not aside:
                self._ssh.stdin.write(content)
                self._ssh.stdin.flush()
                return True
        return False

    def _relay(self, typed: Iterable[bytes]) -> None:
        for line in typed:
            if not self._send(TYPED + line.rstrip(b"\r\n") + b"\n", aside=True):
                return
        self._send(NO_MORE + b"\n", aside=True)

    def _beat(self, ended: threading.Event) -> None:
        while not ended.wait(_BEAT_S):
            self._send(BEAT + b"\n", aside=True)

    def _listen(self, stream: int, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read1(_CHUNK_BYTES):  # type: ignore[attr-defined]
                self._heard.put((stream, chunk))
        self._heard.put((stream, b""))

    def _await_end(self, shows: tuple[Show | None, Show | None] = (None, None)) -> Done:
        mark = f"\0{self._token} ".encode()
        heard, shown, closed = [b"", b""], [0, 0], set()
        while not all(b"\n" in each.partition(mark)[2] for each in heard):
            try:
                stream, chunk = self._heard.get(timeout=_BEAT_S)  # Windows sees Ctrl-C between two
            except queue.Empty:
                if _OUT in closed and self._ssh.poll() is not None:
                    raise self._cut(heard[_ERR][shown[_ERR] :]) from None
                continue
            if stream == _CTRL_C:
                self._send(INTERRUPT + b"\n", aside=True)
                continue
            heard[stream] += chunk
            if not chunk:
                closed.add(stream)
            if show := shows[stream]:
                fresh = heard[stream][shown[stream] :].partition(b"\0")[0]
                shown[stream] += len(fresh)
                show(fresh)
            if not self._logged_in:
                self._answer_sudo(heard[_ERR].count(self._prompt.encode()))
        self._busy = False
        (out, _, status), (err, _, _) = (each.partition(mark) for each in heard)
        return Done(int(status.split()[0]), out, err)

    def _answer_sudo(self, prompts: int) -> None:
        if prompts > 1:
            raise self._no_root("the password is wrong")
        if prompts and self._ask_password and not self.asked_for_password:
            self.asked_for_password = True
            self._send(self._ask_password().encode(errors="surrogateescape") + b"\n")

    def _cut(self, said: bytes) -> Fault:
        said = said.replace(self._prompt.encode(), b"")
        if not 0 <= self._ssh.returncode < ssh.FAILED:
            return ssh.failure(self.host, _last_words(said) if said.strip() else "the link was cut")
        if self._ask_password and not self._logged_in:
            return self._no_root(_last_words(said))
        return self.failure(said)

    def _no_root(self, found: str) -> SudoRefused:
        return SudoRefused(
            f"sudo refused on {self.host}: {found}",
            expected="root, or a user who may use sudo, and that user's password",
            found=found,
            fix=f"nothing was changed; try again, or see that `ssh -t {self.host} sudo id` works",
        )


def _last_words(said: bytes) -> str:
    return " ".join(said.decode(errors="replace").split())[-300:] or "it ended without a word"

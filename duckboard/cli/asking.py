"""Questions and passwords, for a person at this terminal or at the far end of --host."""

import contextlib
import getpass
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator

import click

from duckboard.text import printable

# A laptop sets these for the robot's command. Unlike an option, an older release ignores them.
REACHED_AS, YES = "DUCKBOARD_REACHED_AS", "DUCKBOARD_YES"
# A pulled cable closes nothing, so only the laptop's silence shows it.
SILENCE_S = 5


def typed_lines() -> Iterator[bytes]:
    """Unbuffered, so that what is not read here stays for the next reader."""
    with contextlib.suppress(OSError, AttributeError):  # standard input may be closed
        yield from iter(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer).readline, b"")


def without_password(lines: Iterable[bytes]) -> Iterator[bytes]:
    """A script's first line may be a password that sudo did not want, and that is no answer."""
    for number, line in enumerate(lines):
        word = line.decode("utf-8-sig", "replace").strip().lower()
        if number or word in ("", "y", "yes", "n", "no"):
            yield line


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def ask_password(prompt: str) -> str:
    """From the terminal, or else the next line of standard input."""
    if has_terminal():
        return getpass.getpass(printable(prompt))
    if (line := next(typed_lines(), None)) is None:
        raise click.UsageError(
            f"{printable(prompt)}nobody can be asked. Run this in a terminal, or give the "
            "password as a line of standard input"
        )
    return line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")


def agrees(question: str, next_line: Callable[[], bytes | None]) -> bool:
    if host := os.environ.get(REACHED_AS):
        question = f"{host}: {question}"
    with contextlib.suppress(OSError):
        click.echo(f"{printable(question)} [y/N] ", nl=False, err=True)
        if (line := next_line()) is not None:
            return line.strip().lower() in (b"y", b"yes")
        click.echo(err=True)
    return False


def consent(yes: bool) -> Callable[[str], bool]:
    """With no --yes and no terminal, the answer is no."""

    def ask(question: str) -> bool:
        if yes:
            return True
        if os.environ.get(REACHED_AS):
            return agrees(question, Laptop().next_line)
        return has_terminal() and agrees(question, lambda: next(typed_lines(), None))

    return ask


def host_words() -> str:
    """What a command in our advice needs, to reach this robot from where the person is."""
    return f" --host {host}" if (host := os.environ.get(REACHED_AS)) else ""


class Laptop:
    """The robot's view of the person behind --host."""

    def __init__(self) -> None:
        self.interrupted, self.gone = threading.Event(), threading.Event()
        self._lines: queue.Queue[bytes | None] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def next_line(self) -> bytes | None:
        """None once no more can come."""
        if (line := self._lines.get()) is None:
            self._lines.put(None)
        return line

    def _listen(self) -> None:
        import select

        from duckboard.client.shell import INTERRUPT, NO_MORE, TYPED

        unread = b""
        with contextlib.suppress(OSError):
            while select.select([0], [], [], SILENCE_S)[0] and (more := os.read(0, 4096)):
                *lines, unread = (unread + more).split(b"\n")
                for line in lines:
                    if line == INTERRUPT:
                        self.interrupted.set()
                    if line in (INTERRUPT, NO_MORE):
                        self._lines.put(None)
                    elif line.startswith(TYPED):
                        self._lines.put(line.removeprefix(TYPED))
        self.gone.set()
        self._lines.put(None)

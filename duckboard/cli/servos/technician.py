"""The person at the keyboard during `selftest` and `calibrate`, and the signals that end those."""

import contextlib
import os
import select
import signal
from collections.abc import Iterator, Sequence

from duckboard.cli.output import echo
from duckboard.servos.findings import ServoFinding

_HARMLESS = {signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH}
# Stopping the process, as Ctrl-Z does, would leave a servo powered, so that ends the work too.
_ENDING = signal.valid_signals() - _HARMLESS - {signal.SIGKILL, signal.SIGSTOP}
# After a real crash, a handler that returns would meet it again for ever. While these are
# blocked, a real crash still kills, and one that was only sent waits until we look.
_CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}


class Keyboard:
    """A signal only leaves a note, so that it cannot cut a packet or the clean-up short."""

    def __init__(self, on_stderr: bool) -> None:
        self._on_stderr = on_stderr
        self._typed = b""
        self._signalled: set[int] = set()

    def note_signal(self, number: int, _frame: object) -> None:
        self._signalled.add(number)
        # Each signal restarts the wait for a reply, so a held Ctrl-C would stall the clean-up.
        signal.signal(number, signal.SIG_IGN)

    def tell(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a terminal that has gone also sends a signal
            echo(text, err=self._on_stderr)

    def answer(self) -> str | None:
        try:
            if b"\n" not in self._typed and select.select([0], [], [], 0)[0]:
                more = os.read(0, 4096)
                if not (more or self._typed):
                    raise EOFError
                self._typed += more or b"\n"
        except OSError:
            raise EOFError from None
        if b"\n" not in self._typed:
            return None
        line, _, self._typed = self._typed.partition(b"\n")
        return line.decode("utf-8-sig", "replace")

    def stop_reason(self) -> str | None:
        received = self._signalled | (signal.sigpending() & _CRASHES)
        return f"signal {min(received)} ({signal.strsignal(min(received))})" if received else None


@contextlib.contextmanager
def keyboard(on_stderr: bool) -> Iterator[Keyboard]:
    person = Keyboard(on_stderr)
    handlers = {number: signal.signal(number, person.note_signal) for number in _ENDING}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _CRASHES)
    try:
        yield person
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def finding_lines(findings: Sequence[ServoFinding]) -> Iterator[str]:
    for each in findings:
        yield f"{each.severity}: {each.message} [{each.id}]"
        yield f"  evidence: {each.evidence}"
        if each.found_at:
            yield f"  found:    {each.found_at}; it stands until its step is done again, and passes"
        yield f"  repair:   {each.repair}"

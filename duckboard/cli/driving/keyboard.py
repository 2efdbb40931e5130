"""A terminal that gives single keys, and is put back as it was found."""

import contextlib
import os
import re
import select
import termios
import tty
from collections.abc import Iterator, Sequence

from duckboard.text import printable

_INPUT, _OUTPUT = 0, 1
_KEY = re.compile(rb"\x1b(?:\[[0-?]*|O)[@-~]|.", re.DOTALL)
_UNFINISHED = re.compile(rb"\x1b(?:\[[0-?]{0,16}|O)?\Z")
_ARROWS = {
    f"\x1b{mode}{letter}": name
    for mode in "[O"
    for letter, name in zip("ABCD", ("up", "down", "right", "left"), strict=True)
}


class Keyboard:
    """Nothing here blocks, so a terminal that has stalled cannot hold up a stop."""

    def __init__(self) -> None:
        self._unfinished = b""
        self._shown = [""]

    @staticmethod
    def is_present() -> bool:
        return os.isatty(_INPUT) and os.isatty(_OUTPUT)

    def keys(self) -> list[str] | None:
        """What was typed since the last call, in lower case. None once the terminal is gone."""
        if not select.select([_INPUT], [], [], 0)[0]:
            return []
        try:
            typed = os.read(_INPUT, 4096)
        except OSError:
            typed = b""
        if not typed:
            return None
        # A slow link can split an arrow's sequence, whose last letter is a key of its own.
        typed = self._unfinished + typed
        whole = _UNFINISHED.sub(b"", typed)
        self._unfinished = typed[len(whole) :]
        keys = [key.decode("latin-1") for key in _KEY.findall(whole)]
        return [_ARROWS.get(key, key.lower()) for key in keys]

    def show(self, status: str, news: str | None = None, picture: Sequence[str] = ()) -> None:
        """Replace the last `picture` and `status`, below a line of `news` that stays.

        A terminal that is too short for the picture shows the status alone.
        """
        with contextlib.suppress(OSError):
            width, height = os.get_terminal_size(_OUTPUT)
            lines = [*picture, status] if len(picture) < (height or 24) else [status]
            if (lines == self._shown and not news) or not select.select([], [_OUTPUT], [], 0)[1]:
                return
            back = "\x1b[A" * (len(self._shown) - 1)
            self._shown = lines
            rows = [printable(news)] if news else []
            rows += [printable(line)[: (width or 80) - 1] for line in lines]
            text = "\r\n".join(f"\x1b[K{row}" for row in rows)
            os.write(_OUTPUT, f"\r{back}{text}\x1b[J".encode())


@contextlib.contextmanager
def raw_keyboard() -> Iterator[Keyboard]:
    """Raw, so that Ctrl-S cannot freeze it and Ctrl-Z cannot suspend it. Type-ahead is dropped."""
    saved = termios.tcgetattr(_INPUT)
    keyboard = Keyboard()
    tty.setraw(_INPUT)
    try:
        yield keyboard
    finally:
        keyboard.show("")
        with contextlib.suppress(termios.error):  # it has hung up
            termios.tcflush(_INPUT, termios.TCIFLUSH)
            termios.tcsetattr(_INPUT, termios.TCSANOW, saved)

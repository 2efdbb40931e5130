"""A terminal that gives single keys, and is put back as it was found."""

import contextlib
import os
import re
import select
import termios
import tty
from collections.abc import Iterator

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
        self._shown = ""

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

    def show(self, status: str, news: str | None = None) -> None:
        """Replace the last line with `status`, after a line of `news` that stays."""
        if (status == self._shown and not news) or not select.select([], [_OUTPUT], [], 0)[1]:
            return
        self._shown = status
        with contextlib.suppress(OSError):
            width = os.get_terminal_size(_OUTPUT).columns or 80
            above = f"{printable(news)}\r\n" if news else ""
            os.write(_OUTPUT, f"\r\x1b[K{above}{printable(status)[: width - 1]}".encode())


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

import signal
import sys


def exit_on_termination() -> None:
    """Unwind as Ctrl-C does, so that a draft of gigabytes is deleted."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))

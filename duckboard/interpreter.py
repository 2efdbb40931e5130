"""How to start another Python like this one."""

import sys


def python_command() -> list[str]:
    return [sys.executable]

"""TOML with a bound on its depth.

tomllib's time and memory grow with the square of a dotted key's length, as in `a.a.a.a`.
"""

import re
import tomllib
from typing import Any

MAX_DEPTH = 32
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{{MAX_DEPTH}}}")


def parse_shallow(text: str) -> dict[str, Any]:
    """Raises RecursionError past the bound, as tomllib itself does far past it."""
    if _LONG_KEY.search(text):
        raise RecursionError
    table = tomllib.loads(text)
    _require_within(table, MAX_DEPTH)
    return table


def _require_within(value: object, levels: int) -> None:
    if isinstance(value, dict | list):
        if not levels:
            raise RecursionError
        for child in value.values() if isinstance(value, dict) else value:
            _require_within(child, levels - 1)

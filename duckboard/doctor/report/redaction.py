"""Takes secrets out. What was a secret in one place is taken out of every other place too."""

import contextlib
import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from duckboard.doctor.report.secrets import (
    STRINGS,
    Secret,
    find_config_secrets,
    find_secrets,
    is_secret_name,
    looks_made_up,
)

MASK = "[redacted]"
_SHORTEST = 4
_WHOLE_WORD_UNDER = 8  # a shorter secret would also match inside digests and names
_KNOWN_BY = 12  # messages cut long values off, so a long secret is known by its beginning
_NO_SECRETS = {"true", "false", "none", "null", MASK}
_COLOURS = re.compile(r"\x1b\[[\d;]*m")  # a logger puts them between a name and its value
_FIELD_NAME = re.compile(r"[a-z_]+")


class Redactor:
    """Let it `learn` from everything first, and only then redact."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    def learn(self, text: str, *, config: bool = False) -> None:
        text = _COLOURS.sub("", text)
        for start, end, certain in find_config_secrets(text) if config else find_secrets(text):
            for value in _values(text[start:end]):
                if looks_made_up(value) or (certain and not value.startswith("/")):
                    self._remember(value)
                for word in re.split(r"""[\s:"']+""", value):
                    # One word of a value may be the secret, as in "Bearer ..." or "user:...".
                    if looks_made_up(word) and re.search("[A-Za-z]", word) and "[" not in word:
                        self._remember(word.strip(".,;()"))

    def learn_document(self, document: object) -> None:
        def visit(text: str, secret: bool) -> str:
            if secret:
                self._remember(text)
            self.learn(text)
            return text

        _map_texts(document, visit)

    def redact(self, text: str, *, config: bool = False) -> str:
        text = _COLOURS.sub("", text)
        found = find_config_secrets(text) if config else find_secrets(text)
        return _masked(text, [*found, *self._repeated(text)])

    def redact_document(self, document: Any) -> Any:
        return _map_texts(document, lambda text, secret: MASK if secret else self.redact(text))

    def _remember(self, value: str) -> None:
        if len(value) >= _SHORTEST and value.lower() not in _NO_SECRETS:
            encoded = (quote(value, "", errors="replace"), quote_plus(value, errors="replace"))
            escaped = (json.dumps(value)[1:-1], repr(value)[1:-1])
            self._known.update((value, unquote(value), *encoded, *escaped))

    def _repeated(self, text: str) -> Iterator[Secret]:
        for secret in self._known:
            cut = len(secret) > _KNOWN_BY + _SHORTEST and "://" not in secret
            if (beginning := secret[:_KNOWN_BY] if cut else secret) not in text:
                continue
            pattern = re.escape(secret)
            if cut:
                pattern += rf"""|{re.escape(beginning)}[^\s"']*"""
            elif len(secret) < _WHOLE_WORD_UNDER:
                pattern = rf"(?<![A-Za-z\d]){pattern}(?![A-Za-z\d])"
            yield from (Secret(*found.span(), True) for found in re.finditer(pattern, text))


def _values(raw: str) -> Iterator[str]:
    """What a value stands for, as it is written and as a program would read it."""
    strings = STRINGS.findall(raw) if raw[0] in "\"'\\[{" else []
    if not strings:
        yield raw.partition(" #")[0].strip()
    for string in strings:
        yield string.strip("\"'\\").strip()
        with contextlib.suppress(tomllib.TOMLDecodeError):
            yield tomllib.loads(f"value = {string}")["value"].strip()


def _masked(text: str, secrets: Iterable[Secret]) -> str:
    """A value in quotes keeps them, so that a config that parsed mostly still does."""
    parts, done = [], 0
    for start, end, _ in sorted(secrets, key=lambda secret: (secret.start, -secret.end)):
        if start >= done:
            parts += [text[done:start], f'"{MASK}"' if text[start] in "\"'[{" else MASK]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _map_texts(node: Any, change: Callable[[str, bool], str], secret: bool = False) -> Any:
    """`change` is also told whether the text stands under a secret's name."""
    if isinstance(node, list | tuple):
        return [_map_texts(item, change, secret) for item in node]
    if isinstance(node, dict):
        # A config entry is {"key": NAME, "value": ...}.
        names = {"key": "", "value": str(node.get("key"))} if "value" in node else {}
        return {
            key if _FIELD_NAME.fullmatch(key) else change(key, False): _map_texts(
                value, change, secret or is_secret_name(names.get(key, key))
            )
            for key, value in node.items()
        }
    if node is None or isinstance(node, bool) or (isinstance(node, int | float) and not secret):
        return node
    return change(str(node), secret)

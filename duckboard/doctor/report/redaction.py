"""Takes secrets out of free text, such as the journal, which has no keys to choose from."""

import re
from typing import Any

from duckboard.doctor.own_values import MASK, Withheld

_NAME = (
    r"(?:passw(?:or)?d|passphrase|passcode|secret|token|credential|authorization|cookie|psk"
    r"|(?:api|access|private|auth|wifi)[ _.-]?key|(?<![a-z])(?:pass|pwd?|pin|sig))s?"
)
_SECRET_NAME = re.compile(rf"(?i){_NAME}$")
# In each, the first group is kept and the rest goes.
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----).*?(?=-----END|\Z)",
        # Where a value ends cannot be told, so the rest of its line goes.
        rf"""(?i)({_NAME}\\?["']?[ \t]*+[=:][ \t]*+).+""",
        r"(?i)(\b(?:password|passphrase|bearer)[ \t]++(?![=:])).+",
        rf"(?i)(--[\w-]{{0,40}}{_NAME}[ \t]++|\s(?:-u|--user) (?=\S+:))\S+",
        r"()\b(?:(?:hf|gh[pousr]|github_pat)_\w{16,}|eyJ[\w-]{8,}+\.[\w.-]+)",
    )
]
_URL_SECRETS = re.compile(r"""(?<=://)[^\s"']{1,500}(?=@)|(?<=[\w/]\?)[\w.-]++=[^\s"']+""")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")  # a logger puts them between a name and its value
# Such a value is also an ordinary word of a log: a skill's name, a number, a path.
_ORDINARY = re.compile(r"[a-z_]*|[\d.+-]*|/.*|.{0,5}")
_NO_SECRETS = {"True", "False", "true", "false", "none", "null"}
_MOST_REPEATS = 1000


def without_logins(text: str) -> str:
    """A URL loses its user, password and query."""
    return _URL_SECRETS.sub(MASK, text)


class Redactor:
    def __init__(self, withheld: Withheld) -> None:
        """A value that was left out of a config also goes wherever a program has logged it."""
        values = {
            value
            for name, value in withheld
            if not _ORDINARY.fullmatch(value) or (len(value) >= 4 and _SECRET_NAME.search(name))
        }
        self._repeats = sorted(values - _NO_SECRETS, key=len, reverse=True)[:_MOST_REPEATS]

    def redact(self, text: str) -> str:
        text = without_logins(_COLOURS.sub("", text))
        for value in self._repeats:
            text = text.replace(value, MASK)
        for pattern in _SECRETS:
            text = pattern.sub(rf"\1{MASK}", text)
        return text

    def redact_document(self, node: Any) -> Any:
        if isinstance(node, list | tuple):
            return [self.redact_document(item) for item in node]
        if isinstance(node, dict):
            return {
                key: MASK if _SECRET_NAME.search(key) else self.redact_document(value)
                for key, value in node.items()
            }
        if node is None or isinstance(node, int | float):
            return node
        return self.redact(str(node))

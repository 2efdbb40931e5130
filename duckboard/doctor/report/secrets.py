"""Finds secrets in text, by their names and by their shapes. It parses nothing, so that a broken
file, a comment and a log line are all searched alike."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from duckboard.config.settings import Settings


class Secret(NamedTuple):
    start: int
    end: int
    certain: bool
    """False where it may be an ordinary word, as in `token: expired`."""


_NAME_PARTS = re.compile(
    r"passw|passphrase|passcode|secret|token|credential|authorization|cookie|webhook|psk"
    r"|(api|access|private|auth|license|licence|stream|ssh|shared|wifi|wpa)key"
    r"|(?<!low)(?<!high)(?<!band)(?<!by)(?<!com)pass$"
)
_NAME_WORDS = {"pass", "pwd", "pw", "pin", "otp", "jwt", "pat", "dsn", "creds", "bearer", "sig"}
# Before a colon these are mostly prose: "unknown key: gain", "signature: invalid".
_VAGUE_WORDS = {"key", "keys", "auth", "signature"}
_PLACE_WORDS = {"file", "path", "dir", "folder"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

_LONGEST = 8000  # of a value that is never closed; a private key is half that
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,120}+(?:[ ]key)?)(?:\\?["'])?"""
    r"(?P<sign>[ \t]*+(?:=>|=|:(?![:/]))[ \t]*+)(?=\S)"
)
_FLAG = re.compile(r"(?<![\w-])--?(?P<name>[\w.-]{1,120}+)[ \t]++(?=[^\s=:-])")
_STRING = (
    rf'"""[\s\S]{{0,{_LONGEST}}}?"{{3,5}}|\'\'\'[\s\S]{{0,{_LONGEST}}}?\'{{3,5}}'
    rf'|(?:"""|\'\'\')[\s\S]{{0,{_LONGEST}}}'
    r"""|\\"(?:(?!\\").)*+(?:\\")?|"(?:[^"\\\n]|\\.?)*+"?|'[^'\n]*+'?"""
)
STRINGS = re.compile(_STRING)
_QUOTED_VALUE = re.compile(rf"""(?:{_STRING})(?:[^\s,;)\]}}][^\s,]*+)?""")
_INSIDE_BRACKETS = re.compile(rf"{_STRING}|[\[\]{{}}]")
_TO_LINE_END, _TO_SPACE, _TO_AMPERSAND = map(re.compile, (r".*", r"\S*", r"""[^\s&"']*"""))

_SHAPES = [
    re.compile(pattern)
    for pattern in (
        rf"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----([\s\S]{{1,{_LONGEST}}}?(?=-----END|\Z)"
        rf"|[\s\S]{{{_LONGEST}}})",
        r"""://[^\s/:"']*+:([^\s"']{1,500})@""",
        r"""(?<!\S)(?:-u|--user)[ =]["']?[^\s:]++:([^\s"']+)""",
        r"\b(?:[Bb]earer|Basic) ++((?=\S*[\dA-Z=])[\w.~+/=-]{8,})",
        r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]++\.[\w-]*)",
        r"\b((?:hf|gh[pousr]|github_pat|[sr]k_live)_\w{16,}|A[KS]IA[A-Z\d]{16})",
        r"\b((?:sk|glpat|tskey|xox[a-z])-[\w-]{16,})",
    )
]
_URL_USER = re.compile(r"""://([^\s/"']{1,500})@""")  # a token may stand there
_BASE64 = re.compile(r"[\w+/-]{20,}+=*", re.ASCII)
_UNBROKEN = re.compile(r"[A-Za-z\d]{20,}")
_SPOKEN = r"\b(?:pass(?:word|wd|phrase|code)|secret|token|psk|pin|api key)s?\b"
_SPOKEN_NAME = re.compile(rf"(?i){_SPOKEN} ++(?:(?:is|was):? ++)?(?=\S)")
_COMMENT_ON_A_SECRET = re.compile(rf"(?i)(?:{_SPOKEN}|\b(?:wi-?fi|wpa2?) key\b)[ \t:=]*+(.+)")

_SECTION = re.compile(r"""(?m)^[ \t]*+\[\[?[ \t]*+["']?([\w.-]++)[^\n=]*\][ \t]*+(?:#.*)?$""")
_LINE_START = re.compile(
    r"""(?m)^[ \t#]*+(?:export ++)?([\w.-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+=[ \t]*+(?=\S)"""
)
_REMARK = re.compile(r"[ \t]*+#[ \t]*+(.+)")
_COMMENT = re.compile(r"(?m)(?:^|[ \t])#.*")
# A flag, a number, a short word, a host's or file's name, a device, a path or a URL.
_PLAIN = re.compile(
    r"true|false|[-+]?[\d._]{1,15}|[a-z]{0,10}|[a-z]{1,10}(?:_[a-z]{1,10})+|[a-z]+:[\d,]+"
    r"|[\w-]+(?:\.[\w-]+)*\.[a-z]{2,8}(?::\d+)?|/[\w./-]*"
    # A webhook's or a stream's key is a part of its path.
    r"|[a-z+]+://[^\s/]*+(?![^\s]*?(?<![\w-])(?=[\w-]{0,200}\d)[\w-]{8})\S*"
)


def looks_made_up(word: str) -> bool:
    """Unlike a word of prose, a path, a date or a small number."""
    word = word.strip(".,;:!?()")
    if re.match(r"/|\d{4}-\d\d-\d\d", word) or "://" in word or len(word) < 6:
        return False
    return bool(re.search(r"\d|[a-z][A-Z]|\w[!@#$%^&*+]", word))


@functools.lru_cache(4096)
def is_secret_name(name: str, *, vague_too: bool = True) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[-1] in _PLACE_WORDS:
        return False
    if _NAME_PARTS.search("".join(words)) or _NAME_WORDS.intersection(words):
        return True
    return vague_too and bool(_VAGUE_WORDS.intersection(words))


def find_secrets(text: str) -> Iterator[Secret]:
    yield from _assigned(text)
    yield from _following(text, _FLAG, lambda flag: is_secret_name(flag["name"]))
    yield from _following(text, _SPOKEN_NAME, lambda name: _stands_out(text, name.end()))
    for shape in _SHAPES:
        yield from (Secret(*found.span(1), True) for found in shape.finditer(text))
    yield from (Secret(*found.span(1), False) for found in _URL_USER.finditer(text))
    for found in _BASE64.finditer(text):
        # Digests have one case only, and names have separators.
        if any(map(_is_mixed, _UNBROKEN.findall(found[0]))):
            yield Secret(*found.span(), False)


def find_config_secrets(text: str) -> Iterator[Secret]:
    """Other programs' keys can be called anything, so there only plain values stay."""
    yield from find_secrets(text)
    for comment in _COMMENT.finditer(text):
        if found := _COMMENT_ON_A_SECRET.search(text, *comment.span()):
            yield Secret(*found.span(1), False)
    headings = list(_SECTION.finditer(text))
    names = ["", *(heading[1] for heading in headings)]
    edges = [0, *(heading.start() for heading in headings), len(text)]
    for name, start, end in zip(names, edges, edges[1:], strict=False):
        all_secret = is_secret_name(name, vague_too=name.lower() != "keys")
        while line := _LINE_START.search(text, start, end):
            start = _value_end(text, line.end(), _TO_LINE_END)
            value = text[line.end() : start]
            ours = (name or line[1]).partition(".")[0] in Settings.__struct_fields__
            ours = ours or line[1].startswith("DUCKBOARD_")
            if all_secret or is_secret_name(line[1]) or not (ours or _is_plain(value)):
                yield Secret(line.end(), start, is_secret_name(line[1]))
                if remark := _REMARK.match(text, start):  # it may hold the value before this one
                    yield Secret(*remark.span(1), False)


def _assigned(text: str) -> Iterator[Secret]:
    start = 0
    while found := _ASSIGNMENT.search(text, start):
        start, name, sign = found.end(), found["name"], found["sign"]
        before = text[found.start() - 1 : found.start()]
        if not is_secret_name(name) or (before == "/" and ":" in sign):  # "PATH: what is wrong"
            continue
        if before in ("?", "&"):
            bare = _TO_AMPERSAND
        else:
            bare = _TO_SPACE if sign == "=" and before not in ("", "\n") else _TO_LINE_END
        prose = ":" in sign and text[start] not in "\"'\\"
        clear_name = is_secret_name(name, vague_too=False)
        if clear_name or not prose or _stands_out(text, start):
            end = _value_end(text, start, bare)
            yield Secret(start, end, not prose and (clear_name or name.lower() != "key"))
            start = end


def _following(
    text: str, name: re.Pattern[str], is_secret: Callable[[re.Match[str]], bool]
) -> Iterator[Secret]:
    start = 0
    while found := name.search(text, start):
        start = found.end()
        if is_secret(found):
            start = _value_end(text, start, _TO_SPACE)
            yield Secret(found.end(), start, False)


def _stands_out(text: str, start: int) -> bool:
    return text[start] in "\"'" or looks_made_up(text[start : start + 100].split()[0])


def _value_end(text: str, start: int, bare: re.Pattern[str]) -> int:
    if text[start] in "[{":
        depth = 0
        for part in _INSIDE_BRACKETS.finditer(text, start, start + _LONGEST):
            depth += (part[0] in "[{") - (part[0] in "]}")
            if depth == 0:
                return part.end()
        return min(start + _LONGEST, len(text))
    found = _QUOTED_VALUE.match(text, start) or bare.match(text, start)
    return max(found.end() if found else 0, start + 1)


def _is_plain(value: str) -> bool:
    if strings := STRINGS.findall(value):
        return all(_PLAIN.fullmatch(string.strip("\"'")) for string in strings)
    return all(map(_PLAIN.fullmatch, re.split(r"[\s,\[\]]+", value.partition("#")[0])))


def _is_mixed(word: str) -> bool:
    return all(re.search(kind, word) for kind in ("[a-z]", "[A-Z]", r"\d"))

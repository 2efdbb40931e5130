"""Text from files, logs and sockets, made safe and short enough for a terminal."""

import re
import textwrap

SHORT_DIGEST = 12
_STORED_FILE = re.compile(
    r"(?<![^\s('\"])/\S*store/(?P<digest>[0-9a-f]{64})/(?:[0-9a-f]{12}/|running/)?"
    r"(?P<name>[^/:;,]+?\.onnx(?![.\w])|[^\s:;,]+)"
)
# A few last words stay with the clause before them.
_CLAUSE_END = re.compile(r"(?:(?<=[;.]) |(?<=:) (?=it ))(?=.{30})")
_COMMAND = re.compile("`[^`]+`")
_DEEPEST_INDENT = 24


def printable(text: object) -> str:
    """One line, with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(text)
    )


def short_store_paths(text: object) -> str:
    """Each path into the policy store becomes the file's name and its short digest."""
    return _STORED_FILE.sub(lambda at: f"{at['name']} ({at['digest'][:SHORT_DIGEST]})", str(text))


def is_store_path(path: str) -> bool:
    return bool(_STORED_FILE.fullmatch(path))


def folded(label: str, text: str, width: int, *, within_clauses: bool) -> list[str]:
    """Printable text that is too long gets a line for each clause. A `command` is never split."""
    if len(label + text) <= width:
        return [label + text]
    # Printable text has no NUL, so one can stand for a space at which no line may end.
    text = _COMMAND.sub(lambda command: command[0].replace(" ", "\0"), text)
    indent = " " * (len(label) if len(label) <= _DEEPEST_INDENT else 4)
    lines: list[str] = []
    for clause in _CLAUSE_END.split(text):
        lines += textwrap.wrap(
            clause,
            width if within_clauses else len(label + text),
            initial_indent=indent if lines else label,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    return [line.replace("\0", " ") for line in lines]

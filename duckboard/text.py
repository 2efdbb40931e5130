"""Text from files, logs and sockets, made safe and short enough for a terminal."""

import re
import textwrap

SHORT_DIGEST = 12
_STORED_FILE = re.compile(
    r"(?<![^\s('\"])/\S*store/(?P<digest>[0-9a-f]{64})/(?:[0-9a-f]{12}/|running/)?"
    r"(?P<name>[^/:;,]+?\.onnx(?![.\w])|[^\s:;,]+)"
)
# A clause of only a few words stays with its neighbour.
_CLAUSE = re.compile(r"\S.{30,}?(?:[;.]|:(?= it ))(?= .{30})|\S.*")
# A command, or a number with its unit.
_UNBROKEN = re.compile(r"`[^`]+`|\d (?:m?s|m|rad|Hz|V|%)(?!\w)")
_DEEPEST_INDENT = 24
# In characters. A bare value stays beside its counterpart, though the headline has it too.
_BARE_VALUE, _LONG_DETAIL = 16, 60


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


def said_once(message: str, expected: str, found: str) -> tuple[str, dict[str, str]]:
    """A headline, and the details that it lacks. A message often repeats them, for the logs."""
    if len(found) > _LONG_DETAIL:
        message = message.removesuffix(f": {found}")
    details = {"expected": expected, "found": found}
    return short_store_paths(message), {
        name: short_store_paths(text)
        for name, text in details.items()
        if len(text) <= _BARE_VALUE or text not in message
    }


def folded(label: str, text: str, width: int, *, within_clauses: bool) -> list[str]:
    """Printable text that is too long gets a line for each clause."""
    if len(label + text) <= width:
        return [label + text]
    # Printable text has no NUL, so one can stand for a space at which no line may end.
    text = _UNBROKEN.sub(lambda words: words[0].replace(" ", "\0"), text)
    indent = " " * (len(label) if len(label) <= _DEEPEST_INDENT else 4)
    lines: list[str] = []
    for clause in _CLAUSE.findall(text):
        lines += textwrap.wrap(
            clause,
            width if within_clauses else len(label + text),
            initial_indent=indent if lines else label,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    return [line.replace("\0", " ") for line in lines]

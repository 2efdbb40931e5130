"""The README and docs/ as data: their commands, links and headings."""

import functools
import re
import shlex
from dataclasses import dataclass
from itertools import pairwise

from markdown_it import MarkdownIt

from tests.support.commands import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


@dataclass(frozen=True)
class Command:
    #: What stands before the program, such as `sudo` or `ssh HOST`.
    wrapper: tuple[str, ...]
    #: "duckboard" or "tools".
    program: str
    args: tuple[str, ...]

    def __str__(self):
        return shlex.join([self.program, *self.args])


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def _inline(page):
    return [child for token in tokens(page) for child in token.children or ()]


def spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    targets = (token.attrGet("href") or token.attrGet("src") for token in _inline(page))
    return [target for target in targets if target]


def anchors(page):
    """As GitHub makes them."""
    titles = (text.content for tag, text in pairwise(tokens(page)) if tag.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def shell_lines(page, *, transcripts=True):
    """A transcript is a block with output in it, whose commands follow a `$`."""
    for block in (token for token in tokens(page) if token.type in ("fence", "code_block")):
        text = block.content.replace("\\\n", " ")
        if prompted := re.findall(r"(?m)^\$ (.*)", text):
            yield from prompted if transcripts else ()
        elif block.info in ("sh", "bash", "shell", ""):
            yield from text.splitlines()


def commands_in(line):
    if not re.search(r"duckboard|-m tools", line):
        return
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = []
    for word in [*lexer, ";"]:
        if word in ("&&", "||", "|", ";", "&", ">", ">>", "<", "(", ")"):
            yield from _command(tuple(words))
            words = []
        else:
            words.append(word)


def _command(words):
    for at, word in enumerate(words):
        before, after = words[:at], words[at + 1 :]
        if after[:2] == ("-m", "tools"):
            return [Command(before, "tools", after[2:])]
        by_name = word == "duckboard" and (not before or before[-1] == "sudo" or "=" in before[-1])
        remote = word == "duckboard" and before[:1] in (("ssh",), ("podman",))
        image = word.startswith("localhost/duckboard:") and before[:2] == ("podman", "run")
        if by_name or remote or image or word.endswith("bin/duckboard"):
            return [Command(before, "duckboard", after)]
    return []

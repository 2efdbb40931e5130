"""Every command, link and path in the README and docs/ exists.

tests/system/test_manual_commands.py runs the commands that need no robot.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from duckboard.cli.main import main
from tests.support import manual
from tests.support.commands import CHECKOUT
from tools.__main__ import main as tools_main

PROGRAMS = {"duckboard": main, "tools": tools_main}
PLACEHOLDERS = {"SLOT": "walk", "JOINT": "left_knee", "A": "20", "B": "21", "N": "1"}
each_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def any_path_will_do(monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda _type, value, *_: Path(value))


def parse(command, args):
    """As click would, but nothing is invoked."""
    if isinstance(command, click.Group) and args and not args[0].startswith("-"):
        _, inner, rest = command.resolve_command(click.Context(command), args)
        return parse(inner, rest)
    try:
        context = command.make_context(command.name, args)
    except click.exceptions.Exit:  # --help and --version
        return
    if command is PROGRAMS["tools"].get_command(context, "emulate"):
        parse(main, list(context.params["arguments"]))


def mistakes(lines, forgiven=()):
    for command in (command for line in lines for command in manual.commands_in(line)):
        words = (word.strip("[]").removesuffix("...") for word in command.args)
        try:
            parse(PROGRAMS[command.program], [PLACEHOLDERS.get(word, word) for word in words])
        except forgiven:
            pass
        except click.UsageError as error:
            yield f"{command}: {error.format_message()}"


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = (page.parent / name).resolve() if name else page
    return target.exists() and (not anchor or anchor in manual.anchors(target))


@each_page
def test_each_command_in_a_code_block_is_whole_and_valid(page):
    assert list(mistakes(manual.shell_lines(page))) == []


@each_page
def test_each_command_in_the_text_is_valid_as_far_as_it_goes(page):
    unfinished = click.MissingParameter, click.exceptions.NoArgsIsHelpError
    assert list(mistakes(manual.spans(page), forgiven=unfinished)) == []


@each_page
def test_each_relative_link_and_anchor_resolves(page):
    relative = [link for link in manual.links(page) if "://" not in link]
    assert [link for link in relative if not leads_somewhere(page, link)] == []


@each_page
def test_each_source_file_and_make_target_that_is_named_exists(page):
    files = [span for span in manual.spans(page) if re.fullmatch(r"[\w/]+/\w+\.py", span)]
    bases = CHECKOUT, CHECKOUT / "duckboard"
    assert [file for file in files if not any((base / file).exists() for base in bases)] == []
    text = "\n".join([*manual.shell_lines(page), *manual.spans(page)])
    named = {re.sub(r"^pin-.*", "pin-%", name) for name in re.findall(r"\bmake ([\w-]+)", text)}
    assert named <= set(re.findall(r"(?m)^([\w%-]+):", (CHECKOUT / "Makefile").read_text()))


def test_the_readme_leads_to_every_page():
    readme, *pages = manual.PAGES
    linked = {CHECKOUT / link.partition("#")[0] for link in manual.links(readme)}
    assert set(pages) - linked == set()


def test_the_readmes_line_turns_completion_on_in_bash():
    (line,) = [span for span in manual.spans(manual.PAGES[0]) if "_COMPLETE" in span]
    tab = "COMP_WORDS=(duckboard load ki) COMP_CWORD=2; _duckboard_completion duckboard"
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = f"{line}; {tab}; echo ${{COMPREPLY[*]}}"
    offered = subprocess.check_output(["bash", "-c", script], env=env, text=True)
    assert offered.split() == ["kick_left", "kick_right"]


@pytest.mark.parametrize(
    "line",
    [
        "duckboard chek walk.onnx",
        "duckboard enable && duckboard do --quickly roulade  # a comment",
        "sudo duckboard servo adopt left_elbow",
        "ssh -t duck sudo duckboard release install",
        ".venv/bin/duckboard load fly walk.onnx | tee log",
        "podman run --rm localhost/duckboard:0.2.0 demo extra",
        ".venv/bin/python -m tools bundle --arch riscv",
        "python -m tools emulate bundle.tar.gz -- check --walk",
    ],
)
def test_a_stale_command_is_found(tmp_path, line):
    page = tmp_path / "page.md"
    page.write_text(f"1. Run:\n\n   ```sh\n   {line}\n   ```\n\n```text\n$ {line}\nok\n```\n")
    assert len(list(mistakes(manual.shell_lines(page)))) == 2


def test_a_stale_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b.c`\n\n| x |\n|---|\n| [1](#a-bc) [2](page.md#b) ![3](gone.png) |\n")
    assert [leads_somewhere(page, link) for link in manual.links(page)] == [True, False, False]

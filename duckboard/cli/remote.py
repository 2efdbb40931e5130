"""--host, for the commands that have to run on the robot itself."""

import contextlib
import os
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from duckboard.cli import asking
from duckboard.cli.output import echo

if TYPE_CHECKING:
    from duckboard.client.shell import Done, Shell

_LAST_EXIT_CODE = 3  # of duckboard's own


def progress(step: str) -> None:
    with contextlib.suppress(OSError):
        echo(f"... {step}", err=True)


def chosen_host(host: str | None) -> str | None:
    """--root outranks DUCKBOARD_HOST."""
    ctx = click.get_current_context()
    if not (host and "root" in ctx.params and ctx.params["root"].folder):
        return host
    if ctx.get_parameter_source("host") is ParameterSource.COMMANDLINE:
        raise click.UsageError("give --host for a robot, or --root for a card, but not both")
    return None


def command_name() -> list[str]:
    ctx = click.get_current_context()
    names: list[str] = []
    while ctx.parent:
        names.insert(0, str(ctx.info_name))
        ctx = ctx.parent
    return names


def given_words(without: Collection[str] = ()) -> list[str]:
    """What the command line gave, but for --host. The environment describes this machine."""
    ctx, words = click.get_current_context(), []
    for parameter in ctx.command.params:
        name = str(parameter.name)
        typed = ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if name in ("host", *without) or not typed:
            continue
        given = ctx.params[name]
        for value in given if isinstance(given, tuple) else [given]:
            text = value.as_posix() if isinstance(value, PurePath) else str(value)
            if value is None or value is False:
                continue
            if isinstance(parameter, click.Argument):
                words.append(text)
            else:
                words.append(parameter.opts[0] if value is True else f"{parameter.opts[0]}={text}")
    return words


@contextlib.contextmanager
def login(host: str, *, as_root: bool = True, installed: bool = True) -> Iterator["Shell"]:
    from duckboard.client.fetch import NotInstalledThere
    from duckboard.client.shell import Shell
    from duckboard.release.sending import STATE_DIR, is_installed

    def ask_password() -> str:
        return asking.ask_password(f"sudo's password on {host}: ")

    with Shell(host, ask_password if as_root else None) as shell:
        if installed and not is_installed(shell):
            raise NotInstalledThere(
                f"duckboard is not installed on {host}, where this command has to run",
                expected=f"a release in {STATE_DIR}",
                found="none",
                fix=f"run `duckboard release install BUNDLE --host {host}`",
            )
        yield shell


def run_there(
    shell: "Shell",
    words: Sequence[object],
    *,
    yes: bool,
    after_a_cut: str,
    at_the_bench: bool = False,
    show: bool = True,
) -> "Done":
    """Its output and its questions are ours. Only at the bench can Ctrl-C end it."""
    from duckboard.client.errors import HostUnreachable

    variables = {asking.REACHED_AS: shell.host, asking.YES: str(int(yes))}
    if at_the_bench and sys.stdout.isatty():  # for the live table of `servo watch`
        size = shutil.get_terminal_size()
        variables |= {"TTY_COMPATIBLE": "1", "COLUMNS": str(size.columns), "LINES": str(size.lines)}
        variables["TERM"] = os.environ.get("TERM") or "xterm"
    typed = asking.typed_lines() if at_the_bench or asking.has_terminal() else ()
    if not (asking.has_terminal() or shell.asked_for_password):
        typed = asking.without_password(typed)
    shows = (_show if show else None, lambda said: _show(said, err=True))
    try:
        done = shell.talk(words, variables, shows, typed, interruptible=at_the_bench)
    except HostUnreachable as cut:
        cut.fix = f"{after_a_cut}; {cut.fix}"
        raise
    except KeyboardInterrupt:
        echo(f"interrupted here; {after_a_cut}", err=True)
        raise
    if done.status > _LAST_EXIT_CODE:
        raise shell.failure(done.err or f"duckboard ended with status {done.status}".encode())
    return done


def _show(said: bytes, err: bool = False) -> None:
    click.echo(said, nl=False, err=err)

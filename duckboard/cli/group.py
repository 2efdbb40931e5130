"""A command group that imports only the command that runs, and prints faults plainly."""

import io
import pkgutil
import sys
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from duckboard.cli.output import echo_fault, echo_json, wants_json
from duckboard.errors import Fault

_SENTENCE = 160  # click would cut a summary to one line


class SystemRefusal(Fault):
    code = "system"


class LazyGroup(click.Group):
    """Each section of `--help` has its commands' `module:function`.

    An import takes seconds on the board, so none is made before it is needed.
    """

    def __init__(
        self, *args: Any, sections: Mapping[str, Mapping[str, str]], **options: Any
    ) -> None:
        options["context_settings"] = {"help_option_names": ["-h", "--help"]}
        super().__init__(*args, **options)
        self._sections = sections
        self._places = ChainMap(*map(dict, sections.values()))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        widest = max(map(len, self._places))
        for title, places in self._sections.items():
            with formatter.section(title):
                formatter.write_dl(
                    (name.ljust(widest), pkgutil.resolve_name(place).get_short_help_str(_SENTENCE))
                    for name, place in places.items()
                )

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._places)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        place = self._places.get(cmd_name)
        return pkgutil.resolve_name(place) if place else None

    def invoke(self, ctx: click.Context) -> object:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # as stderr already does
        try:
            return super().invoke(ctx)
        except Fault as raised:
            fault = raised
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has left
        except OSError as error:
            reason = error.strerror or str(error)
            fault = SystemRefusal(
                reason,
                expected="that the system allows this",
                found=reason,
                fix="check the path, its permissions and the free space; a robot's files need sudo",
                path=Path(str(error.filename)) if error.filename else None,
            )
        if wants_json(ctx):
            echo_json({"ok": False, "error": fault.to_json()})
        else:
            echo_fault(fault, err=True)
        ctx.exit(fault.exit_code)

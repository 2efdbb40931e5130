"""How commands print. Every line passes through `printable`, since much of it is users' text."""

import json
import shutil
import sys
from collections.abc import Mapping

import click

from duckboard.errors import Fault
from duckboard.text import folded, printable, said_once, short_store_paths

JSON_VERSION = 1
_JSON_WANTED = "duckboard.json"
_NARROWEST, _PIPE_WIDTH = 40, 100


def remember_json(ctx: click.Context, _: click.Parameter, wanted: bool) -> bool:
    ctx.meta[_JSON_WANTED] = wanted
    return wanted


def wants_json(ctx: click.Context) -> bool:
    return bool(ctx.meta.get(_JSON_WANTED))


def echo(line: object = "", *, err: bool = False) -> None:
    click.echo(printable(line), err=err)


def echo_json(document: Mapping[str, object]) -> None:
    click.echo(json.dumps({"schema_version": JSON_VERSION, **document}, indent=2, default=str))


def echo_folded(label: str, text: object, *, err: bool = False) -> None:
    """Prose that may be long, under its label. A pipe gets whole clauses, which `grep` can find."""
    on_terminal = (sys.stderr if err else sys.stdout).isatty()
    width = max(shutil.get_terminal_size().columns, _NARROWEST) if on_terminal else _PIPE_WIDTH
    for line in folded(label, printable(text), width, within_clauses=on_terminal):
        echo(line, err=err)


def echo_warning(text: object, *, err: bool = False) -> None:
    echo_folded("warning: ", short_store_paths(text), err=err)


def echo_fault(fault: Fault, *, label: str = "error", err: bool = False) -> None:
    headline, details = said_once(str(fault), fault.expected, fault.found)
    echo_folded(f"{label}: ", headline, err=err)
    for name, detail in details.items():
        echo_folded(f"  {name + ':':<10}", detail, err=err)
    echo(f"  blame:    the {fault.blame}", err=err)
    echo_folded("  fix:      ", fault.fix, err=err)

"""How commands print. Every line passes through `printable`, since much of it is users' text."""

import json
from collections.abc import Mapping

import click

from duckboard.errors import Fault
from duckboard.text import printable

JSON_VERSION = 1
_JSON_WANTED = "duckboard.json"


def remember_json(ctx: click.Context, _: click.Parameter, wanted: bool) -> bool:
    ctx.meta[_JSON_WANTED] = wanted
    return wanted


def wants_json(ctx: click.Context) -> bool:
    return bool(ctx.meta.get(_JSON_WANTED))


def echo(line: object = "", *, err: bool = False) -> None:
    click.echo(printable(line), err=err)


def echo_json(document: Mapping[str, object]) -> None:
    click.echo(json.dumps({"schema_version": JSON_VERSION, **document}, indent=2, default=str))


def echo_fault(fault: Fault, *, label: str = "error", err: bool = False) -> None:
    echo(f"{label}: {fault}", err=err)
    echo(f"  expected: {fault.expected}", err=err)
    echo(f"  found:    {fault.found}", err=err)
    echo(f"  blame:    the {fault.blame}", err=err)
    echo(f"  fix:      {fault.fix}", err=err)

"""Options that several commands share."""

from pathlib import Path

import click

from duckboard import paths
from duckboard.cli.output import remember_json

PATH = click.Path(path_type=Path, readable=False)

json_option = click.option(
    "--json", "as_json", is_flag=True, callback=remember_json, help="Print one JSON document."
)
socket_option = click.option(
    "--socket",
    "socket_path",
    type=PATH,
    default=paths.SOCKET,
    envvar="DUCKBOARD_SOCKET",
    show_default=True,
    show_envvar=True,
    help="The daemon's socket.",
)
optional_socket_option = click.option(
    "--socket",
    "socket_path",
    type=PATH,
    envvar="DUCKBOARD_SOCKET",
    show_envvar=True,
    help=f"The daemon's socket: {paths.SOCKET}, or none with --root.",
)
config_option = click.option(
    "--config",
    "config_file",
    type=PATH,
    help=f"Use this file alone, instead of {paths.UPPER_CONFIG} over {paths.BASE_CONFIG}.",
)
policy_dir_option = click.option(
    "--policy-dir",
    type=PATH,
    help=f"The default policies: {paths.CURRENT_POLICY_SET}, else {paths.STOCK_POLICY_DIR}.",
)
root_option = click.option(
    "--root",
    type=click.Path(path_type=Path, exists=True, file_okay=False, resolve_path=True),
    callback=lambda _ctx, _parameter, folder: paths.Root(folder),
    help="Work on a mounted card or a copy, instead of this machine.",
)


def refuse_to_replace(out: Path, *endings: str) -> None:
    """A slip of the tab key must not cost a policy or a recording."""
    if out.exists() and not out.name.lower().endswith(endings):
        raise click.UsageError(f"{out} exists, and is no {endings[0]}: give another --out")

"""Options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from duckboard import paths
from duckboard.cli.output import remember_json

if TYPE_CHECKING:
    from duckboard.client.robot import Robot

Connect = Callable[..., "Robot"]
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
host_option = click.option(
    "--host",
    metavar="[USER@]HOST",
    envvar="DUCKBOARD_HOST",
    show_envvar=True,
    help="The robot, reached through your own ssh.",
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
stored_tuning_option = click.option(
    "--state-dir",
    type=PATH,
    default=paths.STATE_DIR,
    show_default=True,
    help="The agent's own folder, which has each slot's tuning.",
)
root_option = click.option(
    "--root",
    type=click.Path(path_type=Path, exists=True, file_okay=False, resolve_path=True),
    callback=lambda _ctx, _parameter, folder: paths.Root(folder),
    help="Work on a mounted card or a copy, instead of this machine.",
)


def timeout_option(meaning: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The gate's limit."""
    seconds = click.IntRange(1, 3600)
    return click.option(
        "--timeout", type=seconds, default=10, show_default=True, metavar="SECONDS", help=meaning
    )


def robot_option(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --socket and --host. The command gets `connect`, which returns the Robot they name."""

    @functools.wraps(command)
    def with_robot(*args: Any, socket_path: Path, host: str | None, **options: Any) -> None:
        def connect(timeout_s: float = 5.0) -> "Robot":
            from duckboard.client.robot import Robot

            return Robot(socket_path, host=host, timeout_s=timeout_s)

        command(*args, connect=connect, **options)

    return socket_option(host_option(with_robot))


_OTHER_FORMATS = (
    *(".html", ".htm", ".json", ".txt", ".csv", ".pdf", ".png", ".svg", ".mp4", ".toml"),
    *(".mcap", ".npz", ".npy", ".onnx", ".zip", ".7z", ".xz", ".tar", ".tgz"),
)


def refuse_to_replace(out: Path, *endings: str, option: str = "--out") -> None:
    """A slip of the tab key must not cost a policy, nor a name promise another format."""
    if out.name.lower().endswith(endings):
        return
    if out.suffix.lower() in _OTHER_FORMATS:
        raise click.UsageError(f"{option} must end in {endings[0]}, found {out.name!r}")
    if out.exists():
        raise click.UsageError(f"{out} exists, and is no {endings[0]}: give another {option}")

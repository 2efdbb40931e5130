"""What the commands that take a policy's source share: `--sha256`, and a download's progress."""

import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from duckboard.errors import Fault

if TYPE_CHECKING:
    from duckboard.model.download import Progress
    from duckboard.model.sources import LocalPolicy


def _sha256(_ctx: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise click.BadParameter(f"expected 64 hexadecimal digits, found {text!r}")
    return text and text.strip()


sha256_option = click.option(
    "--sha256", metavar="HEX", callback=_sha256, help="Refuse a model with another SHA-256."
)


def download_progress() -> "Progress":
    """Prints it on stderr."""
    shown: dict[str, int] = {}

    def show(name: str, received: int, size: int | None) -> None:
        """A line for each quarter of a file, or for each MiB where its size is unknown."""
        step = 4 * received // size if size else received >> 20
        if shown.get(name) != step:
            shown[name] = step
            total = f" of {size:,}" if size else ""
            click.echo(f"downloading {name!r}: {received:,}{total} bytes", err=True)

    return show


@contextlib.contextmanager
def open_source(source: str, sha256: str | None = None) -> Iterator["LocalPolicy"]:
    """`local_policy`, with its progress on stderr."""
    from duckboard.model.sources import is_remote, local_policy

    with local_policy(source, sha256, download_progress()) as policy:
        try:
            yield policy
        except Fault as fault:
            # A download's folder is gone by the time that the message is read.
            if is_remote(source):
                fault.message = fault.message.replace(f"{policy.path}: ", f"{policy.origin}: ")
            raise

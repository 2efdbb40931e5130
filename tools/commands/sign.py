import subprocess
from pathlib import Path

import click

from duckboard.cli.output import echo
from duckboard.release.errors import BadKey
from duckboard.release.signature import signature_path
from tools.host.programs import require

_FILE = click.Path(path_type=Path, exists=True, dir_okay=False)


@click.command()
@click.argument("archives", type=_FILE, nargs=-1, required=True)
@click.option(
    "--key", type=_FILE, help="A secret key from `minisign -G`. Default: ~/.minisign/minisign.key."
)
def command(archives: tuple[Path, ...], key: Path | None) -> None:
    """Sign bundles or policy sets: write ARCHIVE.minisig beside each."""
    secret = ["-s", str(key)] if key else []
    files = [archive.absolute() for archive in archives]
    # minisign keeps the terminal, to ask for the key's password itself.
    done = subprocess.run([require("minisign"), "-S", *secret, "-m", *files])
    if done.returncode:
        raise BadKey(
            "minisign could not sign",
            expected="a secret key, its password, and a folder that can be written to",
            found="what minisign says above",
            fix="give the secret key with --key; `minisign -G` makes a pair",
            path=key,
        )
    for archive in archives:
        echo(signature_path(archive))

"""The commands that prepare an archive on the laptop: `release keygen`, `sign` and `pack`."""

from pathlib import Path

import click

from duckboard.cli import asking
from duckboard.cli.options import PATH
from duckboard.cli.output import echo
from duckboard.release.contents import is_version
from duckboard.release.keys import default_secret_path

_FILE = click.Path(path_type=Path, exists=True, dir_okay=False)
_key_option = click.option(
    "--key", type=PATH, help="The secret key. Default: ~/.minisign/minisign.key."
)


@click.command()
@_key_option
@click.option("--no-password", is_flag=True, help="Leave the secret key unencrypted, for scripts.")
def keygen(key: Path | None, no_password: bool) -> None:
    """Make the key that signs your updates, and its .pub beside it. None is ever overwritten."""
    from duckboard.release import signing

    def ask_twice() -> str:
        password = asking.ask_password("A password for the new key: ")
        if not password:
            raise click.UsageError("the password is empty; for a key with none, give --no-password")
        if asking.has_terminal() and password != asking.ask_password("Once more: "):
            raise click.UsageError("the two passwords differ, so no key was made")
        return password

    secret = key or default_secret_path()
    public = signing.generate(secret, None if no_password else ask_twice)
    echo(f"secret key: {secret}")
    echo(f"public key: {public.file} ({public.id})")
    echo("Keep a copy of both offline: a robot takes only updates that a key it trusts has signed.")


@click.command()
@click.argument("archives", type=_FILE, nargs=-1, required=True)
@_key_option
def sign(archives: tuple[Path, ...], key: Path | None) -> None:
    """Sign bundles or policy sets: write ARCHIVE.minisig beside each."""
    from duckboard.release import signing

    path = key or default_secret_path()
    secret = signing.unlock(path, lambda: asking.ask_password(f"The password of {path}: "))
    for archive in archives:
        echo(secret.sign(archive))


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, exists=True, file_okay=False))
@click.option("--version", required=True, help="Such as 1.2.0. A robot refuses an older one.")
@click.option("--out", type=PATH, default="dist", show_default=True, help="The folder to write to.")
@click.option(
    "--config",
    type=_FILE,
    help="The robots' robotd.toml, where it gives the slots other file names.",
)
def pack(folder: Path, version: str, out: Path, config: Path | None) -> None:
    """Gate the policy set in FOLDER, and write policies-VERSION.tar.gz, to be signed."""
    from duckboard.config.layers import read_config
    from duckboard.config.settings import PolicySettings
    from duckboard.release import packing

    if not is_version(version):
        raise click.BadParameter("expected a version such as 1.2.0", param_hint="--version")
    policy = read_config(config).settings.policy if config else PolicySettings()
    archive, names = packing.pack(folder.resolve(), version, out, policy)
    echo(f"... packed {', '.join(names)}", err=True)
    echo(archive)

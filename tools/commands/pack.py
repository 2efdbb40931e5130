import gzip
import io
import tarfile
from pathlib import Path

import click

from duckboard.cli.options import PATH
from duckboard.cli.output import echo
from duckboard.config.layers import read_config
from duckboard.config.settings import PolicySettings
from duckboard.files import write_atomically
from duckboard.release.contents import is_version
from duckboard.release.policy_sets import require_a_used_file, staged_set
from duckboard.release.validation import gate_every_file
from tools.bundle.archive import file_records


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, exists=True, file_okay=False))
@click.option("--version", required=True, help="Such as 1.2.0. A robot refuses an older one.")
@click.option("--out", type=PATH, default="dist", show_default=True, help="The folder to write to.")
@click.option(
    "--config",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    help="The robots' robotd.toml, where it gives the slots other file names.",
)
def command(folder: Path, version: str, out: Path, config: Path | None) -> None:
    """Gate the policy set in FOLDER, and write policies-VERSION.tar.gz, to be signed."""
    if not is_version(version):
        raise click.BadParameter("expected a version such as 1.2.0", param_hint="--version")
    folder = folder.resolve()
    files = gate_every_file(folder)
    policy = read_config(config).settings.policy if config else PolicySettings()
    require_a_used_file(folder, files, policy)
    tar = io.BytesIO()
    with staged_set(folder, files, version) as staged:
        names = sorted(
            str(path.relative_to(staged)) for path in staged.rglob("*") if path.is_file()
        )
        tar.writelines(file_records(staged.name, staged, names))
    tar.write(bytes(2 * tarfile.BLOCKSIZE))
    archive = out / f"{staged.name}.tar.gz"
    write_atomically(archive, gzip.compress(tar.getvalue(), mtime=0))
    echo(f"... packed {', '.join(names)}", err=True)
    echo(archive)

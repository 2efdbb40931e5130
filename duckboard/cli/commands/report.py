import sys
from pathlib import Path

import click

from duckboard.cli.options import (
    PATH,
    config_option,
    host_option,
    json_option,
    optional_socket_option,
    policy_dir_option,
    refuse_to_replace,
    root_option,
)
from duckboard.cli.output import JSON_VERSION, echo, echo_json
from duckboard.errors import Fault
from duckboard.files import write_atomically
from duckboard.paths import SOCKET, Root


@click.command()
@click.option(
    "--out",
    type=click.Path(dir_okay=False, readable=False, allow_dash=True, path_type=Path),
    required=True,
    help="The .tar.gz to write, or - for standard output.",
)
@root_option
@optional_socket_option
@host_option
@config_option
@policy_dir_option
@click.option("--state-dir", type=PATH, help="Where the recordings are kept.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 3600),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Give up on a check, or a journal, that hangs.",
)
@json_option
def command(
    out: Path,
    root: Root,
    socket_path: Path | None,
    host: str | None,
    config_file: Path | None,
    policy_dir: Path | None,
    state_dir: Path | None,
    timeout: int,
    as_json: bool,
) -> None:
    """Pack doctor's findings, configs, logs, recordings and a page of plots. It moves nothing.

    Of the configs it takes only the values of the robot's own keys, and it redacts the logs. It
    exits 0 once the archive is written, whatever the findings are.
    """
    from duckboard.doctor.damage import DamagedRelease, surviving_damage
    from duckboard.doctor.report.packing import Report, bare_report

    piped = out == Path("-")
    if piped and (as_json or sys.stdout.isatty()):
        raise click.UsageError("--out - needs standard output redirected, and no --json")
    if not piped and out.exists() and not out.is_file():
        raise click.UsageError("--out is a device or a pipe: give a file, or -")
    if not piped:
        refuse_to_replace(out, ".tar.gz", ".tgz")
    if host and not root.folder:
        from duckboard.client.fetch import fetch_report

        places = {"config": config_file, "policy-dir": policy_dir, "state-dir": state_dir}
        words = [f"--{name}={value}" for name, value in places.items() if value]
        told, content = fetch_report(host, socket_path or SOCKET, [*words, f"--timeout={timeout}"])
        report = Report(
            content=content, **{key: told[key] for key in ("verdict", "files", "left_out")}
        )
    else:
        try:
            with surviving_damage("numpy", "markupsafe._speedups"):
                from duckboard.doctor.doctor import DoctorOptions, examine
                from duckboard.doctor.report.archive import make_report
                from duckboard.doctor.report.sources import gather

                options = DoctorOptions(root, socket_path, config_file, policy_dir, state_dir)
                sources = gather(examine(options, timeout).to_json(), root, timeout)
                report = make_report(sources, JSON_VERSION)
        except DamagedRelease as damage:
            report = bare_report(damage, JSON_VERSION)
    if piped:
        click.echo(report.content, nl=False)
    else:
        _write(out, report.content)
    if as_json:
        summary = {"verdict": report.verdict, "files": report.files, "left_out": report.left_out}
        echo_json({"ok": True, "path": out, **summary})
        return
    echo(report.verdict, err=piped)
    for line in report.left_out:
        echo(f"left out: {line}", err=piped)
    size = f"{len(report.files)} files, {len(report.content) / 1000:,.0f} kB"
    echo(f"wrote {out} ({size}); open report.html in it", err=piped)


def _write(out: Path, content: bytes) -> None:
    try:
        write_atomically(out, content)
    except OSError as error:
        raise Fault(
            f"cannot be written: {error.strerror}",
            expected="a writable folder with room",
            found=str(error.strerror),
            fix="give another --out, or run it from your own machine with --host",
            path=out,
        ) from None

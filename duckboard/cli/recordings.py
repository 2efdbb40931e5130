"""The commands that save a flight recording, and convert one."""

from pathlib import Path

import click

from duckboard.cli.options import PATH, Connect, json_option, refuse_to_replace, robot_option
from duckboard.cli.output import echo, echo_json
from duckboard.errors import RobotFault

_TIMEOUT_S = 60  # a worn card can take many seconds over one write


@click.command()
@click.option("--out", type=PATH, help="Copy it to this .npz.  [default with --host: its name]")
@robot_option
@json_option
def record_command(out: Path | None, connect: Connect, as_json: bool) -> None:
    """Save the last 30 s of the flight recorder, and print the file's path."""
    from duckboard.client.errors import UnknownMethod
    from duckboard.files import write_atomically

    if out:
        refuse_to_replace(out, ".npz")
    with connect(_TIMEOUT_S) as robot:
        try:
            there = robot.record()
        except UnknownMethod:
            raise RobotFault(
                "this daemon has no flight recorder",
                expected="duckboard's agent",
                found="the stock robotd, or another daemon",
                fix="`duckboard report --out report.tar.gz` plots a live sample from any daemon",
                path=robot.socket,
            ) from None
        if robot.tunnel:
            from duckboard.client.fetch import fetch_file

            out = out or _free_name(there)
            write_atomically(out, fetch_file(robot.tunnel, there))
        elif out:
            write_atomically(out, there.read_bytes())
    path = out.absolute() if out else there
    if as_json:
        echo_json({"ok": True, "path": path, "robot_path": there})
    else:
        echo(path)


def _free_name(there: Path) -> Path:
    """Each robot counts its recordings from 1, and one must not replace another's."""
    path, count = Path(there.name), 1
    while path.exists():
        count += 1
        path = Path(f"{there.stem}-{count}{there.suffix}")
    return path


@click.command()
@click.argument("recording", type=PATH)
@click.option("--out", type=PATH, help="A .html, .mcap or .csv file.  [default: RECORDING.mcap]")
@json_option
def export_command(recording: Path, out: Path | None, as_json: bool) -> None:
    """Convert a recording to a page that plays it, to MCAP for Foxglove, or to CSV."""
    from duckboard.recording.export import to_csv, to_mcap
    from duckboard.recording.file import Recording, load_recording

    def to_html(loaded: Recording) -> bytes:
        from duckboard.pages.recording import recording_page

        return recording_page(recording.name, loaded).encode()

    out = out or recording.with_suffix(".mcap")
    convert = {".html": to_html, ".mcap": to_mcap, ".csv": to_csv}.get(out.suffix.lower())
    if not convert:
        raise click.UsageError(f"--out must end in .html, .mcap or .csv, found {out.name!r}")
    loaded = load_recording(recording)
    if out.exists() and out.samefile(recording):
        raise click.UsageError("that would overwrite the recording: give another --out")
    out.write_bytes(convert(loaded))
    if as_json:
        echo_json({"ok": True, "path": out, "ticks": len(loaded.ticks["time_s"])})
    else:
        echo(out)

from pathlib import Path

import click

from duckboard.cli.options import PATH, json_option
from duckboard.cli.output import echo, echo_json


@click.command()
@click.argument("recording", type=PATH)
@click.option("--out", type=PATH, help="A .mcap or .csv file.  [default: RECORDING.mcap]")
@json_option
def command(recording: Path, out: Path | None, as_json: bool) -> None:
    """Convert a flight recording to MCAP, for Foxglove and PlotJuggler, or to CSV."""
    from duckboard.recording.export import to_csv, to_mcap
    from duckboard.recording.file import load_recording

    out = out or recording.with_suffix(".mcap")
    convert = {".mcap": to_mcap, ".csv": to_csv}.get(out.suffix.lower())
    if not convert:
        raise click.UsageError(f"--out must end in .mcap or .csv, found {out.name!r}")
    loaded = load_recording(recording)
    if out.exists() and out.samefile(recording):
        raise click.UsageError("that would overwrite the recording: give another --out")
    out.write_bytes(convert(loaded))
    if as_json:
        echo_json({"ok": True, "path": out, "ticks": len(loaded.ticks["time_s"])})
    else:
        echo(out)

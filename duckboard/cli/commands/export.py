from pathlib import Path

import click

from duckboard.cli.options import PATH, json_option, refuse_to_replace
from duckboard.cli.output import echo, echo_json


@click.command()
@click.argument("recording", type=PATH)
@click.option("--out", type=PATH, help="The file: .csv, or else MCAP.  [default: RECORDING.mcap]")
@json_option
def command(recording: Path, out: Path | None, as_json: bool) -> None:
    """Convert a flight recording to MCAP, for Foxglove and PlotJuggler, or to CSV."""
    from duckboard.recording.export import to_csv, to_mcap
    from duckboard.recording.file import load_recording

    loaded = load_recording(recording)
    out = out or recording.with_suffix(".mcap")
    if out.exists() and out.samefile(recording):
        raise click.UsageError("that would overwrite the recording: give another --out")
    if out == Path("-"):
        raise click.UsageError("--out needs a file's name")
    as_csv = out.suffix.lower() == ".csv"
    refuse_to_replace(out, ".csv" if as_csv else ".mcap")
    out.write_bytes(to_csv(loaded) if as_csv else to_mcap(loaded))
    if as_json:
        echo_json({"ok": True, "path": out, "ticks": len(loaded.ticks["time_s"])})
    else:
        echo(out)

"""The report's page: one file, with no script and nothing to fetch."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from duckboard.doctor.report.sources import Sources
from duckboard.pages.templates import render
from duckboard.protocol.health import Health
from duckboard.protocol.jsonrpc import Json

if TYPE_CHECKING:
    from duckboard.doctor.report.falls import Fall

_JOURNAL_LINES = 40


def render_page(sources: Sources) -> str:
    """`sources` must have been redacted."""
    sections, falls = [], []
    with sources.trying("the plots"):
        sections = _sections(sources)
    with sources.trying("the falls"):
        falls = _falls(sources)
    return render(
        "report.html",
        diagnosis=sources.diagnosis,
        versions=sources.versions,
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        sections=sections,
        falls=falls,
        files=[*sources.configs, *sources.texts, *sources.recordings],
        left_out=sources.left_out,
        journal=sources.texts.get("journal.txt", "").splitlines()[-_JOURNAL_LINES:],
    )


def _falls(sources: Sources) -> list[tuple[str, "Fall", str]]:
    from duckboard.doctor.report.falls import falls_in
    from duckboard.pages.animation import animate, stills_from_sensors

    # Two recordings that were saved within 30 s hold the same fall.
    found = {
        (recording.ticks["time_s"][0] + fall.at_s).round(3): (name, fall)
        for name, recording in reversed(sources.recordings.items())
        for fall in falls_in(recording)
    }
    falls: list[tuple[str, Fall, str]] = []
    for name, fall in reversed(found.values()):
        ticks = sources.recordings[name].ticks
        sensed = (ticks[column][fall.rows] for column in ("time_s", "quat", "positions"))
        film = animate(stills_from_sensors(*sensed), "from the recorded joints and IMU")
        falls.append((name, fall, film))
    return falls


def _sections(sources: Sources) -> list[Json]:
    from duckboard.doctor.report import plots

    tracks: list[tuple[str, str, plots.Track]] = []
    for name, recording in sources.recordings.items():
        header, labels = recording.header, recording.ticks["label"].tolist()
        notes = [" > ".join(list(dict.fromkeys(labels))[:8]), f"{header.get('body')} body"]
        notes += [header["step_error"]] if header.get("step_error") else []
        tracks.append((name, "; ".join(map(str, notes)), plots.recorded_track(recording)))
    if sources.states:
        with sources.trying("the live sample"):
            track = plots.live_track(sources.states, Health.read(sources.diagnosis["health"]))
            tracks.append(("Live", "sampled from the daemon as the report was made", track))
    return [
        {
            "title": title,
            "note": f"{track.time_s[-1] - track.time_s[0]:.1f} s; {note}",
            "overview": plots.overview(track),
            "joints": plots.joints(track),
        }
        for title, note, track in tracks
        if len(track.time_s)
    ]

"""The report's page: one file, with nothing to fetch."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from duckboard.doctor.report.sources import Sources
from duckboard.pages.templates import render
from duckboard.protocol.health import Health

if TYPE_CHECKING:
    from duckboard.pages.recording import Shown

_JOURNAL_LINES = 40


def render_page(sources: Sources) -> str:
    """`sources` must have been redacted."""
    recordings, wear = [], []
    # These need NumPy, which may be the very thing that is broken.
    with sources.trying("the playback and the wear"):
        from duckboard.pages.recording import wear_table

        wear = wear_table((sources.diagnosis["vetbook"] or {}).get("motors"))
        recordings = _recordings(sources)
    return render(
        "report.html",
        diagnosis=sources.diagnosis,
        versions=sources.versions,
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        recordings=recordings,
        recorded=bool(sources.recordings),
        wear=wear,
        files=[*sources.configs, *sources.texts, *sources.recordings],
        left_out=sources.left_out,
        journal=sources.texts.get("journal.txt", "").splitlines()[-_JOURNAL_LINES:],
    )


def _recordings(sources: Sources) -> list["Shown"]:
    """Those with a fall come first, and the page opens the first."""
    from duckboard.pages.playback import playback
    from duckboard.pages.recording import Shown, shown
    from duckboard.pages.track import live_track

    found = []
    for name, recording in sources.recordings.items():
        with sources.trying(f"the playback of {name}"):
            found.append(shown(name, recording))
    found.sort(key=lambda each: not (each.playback and each.playback.falls))
    if sources.states:
        with sources.trying("the live sample"):
            track = live_track(sources.states, Health.read(sources.diagnosis["health"]))
            about = ["sampled from the daemon as the report was made"]
            found.append(Shown("Live", about, [], playback(track)))
    return found

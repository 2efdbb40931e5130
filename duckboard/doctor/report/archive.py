"""Redacts what was gathered, and packs it. The page is made from the redacted copy alone."""

import json
from typing import TYPE_CHECKING

from msgspec.structs import replace

from duckboard.doctor.report.packing import Report, packed
from duckboard.doctor.report.page import render_page
from duckboard.doctor.report.redaction import Redactor, without_logins
from duckboard.doctor.report.sources import Sources
from duckboard.text import printable

if TYPE_CHECKING:
    from duckboard.recording.file import Recording

_TEXT_ARRAYS = ("label", "digest")


def make_report(gathered: Sources, schema_version: int) -> Report:
    sources = _redacted(gathered)
    diagnosis = sources.diagnosis
    files = {"report.html": render_page(sources).encode()}
    digests = ("slot", "path", "digest", "running_digest")
    documents = {
        "findings.json": {**diagnosis, "left_out": sources.left_out},
        "versions.json": sources.versions,
        "digests.json": {
            "slots": [{key: s.get(key) for key in digests} for s in diagnosis["slots"]]
        },
    }
    for name, document in documents.items():
        text = json.dumps({"schema_version": schema_version, **document}, indent=2)
        files[name] = f"{text}\n".encode()
    for name, text in (sources.configs | sources.texts).items():
        files[name] = _safe_to_print(text).encode()
    for name, recording in sources.recordings.items():
        from duckboard.recording.file import encode_recording

        files[name] = encode_recording(recording)
    return Report(packed(files), diagnosis["verdict"], list(files), sources.left_out)


def _redacted(sources: Sources) -> Sources:
    redactor = Redactor(sources.withheld)
    return Sources(
        diagnosis=redactor.redact_document(sources.diagnosis),
        versions=redactor.redact_document(sources.versions),
        # Only our own keys' values are left in these, and a path may be a URL.
        configs={name: without_logins(text) for name, text in sources.configs.items()},
        texts={name: redactor.redact(text) for name, text in sources.texts.items()},
        recordings={
            name: _redacted_recording(recording, redactor)
            for name, recording in sources.recordings.items()
        },
        states=sources.states,  # only their numbers are used
        left_out=redactor.redact_document(sources.left_out),
    )


def _redacted_recording(recording: "Recording", redactor: Redactor) -> "Recording":
    import numpy as np

    ticks = dict(recording.ticks)
    for name in _TEXT_ARRAYS:
        words, places = np.unique(ticks[name], return_inverse=True)
        ticks[name] = np.array(redactor.redact_document(words.tolist()), "U")[places]
    return replace(recording, header=redactor.redact_document(recording.header), ticks=ticks)


def _safe_to_print(text: str) -> str:
    """People will `cat` these files."""
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in text.split("\n"))

"""A report's archive, as `fit` reads it. The input is the tar, so that changes get past gzip."""

import gzip
from pathlib import Path

from duckboard.doctor.report.packing import packed
from duckboard.errors import Fault
from duckboard.fit.blame import last_fall
from duckboard.fit.pooling import joined, pool
from duckboard.fit.sources import Gathered, add_archive
from tools.fuzz.targets import recording

MAX_BYTES = 128 * 1024
WORDS = ("ustar", "early_walk.npz", "latest_walk.npz", "-fall.npz", "GNU.sparse.", " size=")


def seeds() -> list[bytes]:
    saved = recording.seeds()[0]
    names = ("000001-fall.npz", "latest_walk.npz", f"{'deep/' * 30}early_walk.npz")
    archive = packed({"findings.json": b"{}", **dict.fromkeys(names, saved)})
    return [archive, gzip.decompress(archive)]


def check(data: bytes) -> None:
    gathered = Gathered()
    try:
        add_archive(gathered, data, Path("report.tar.gz"))
    except Fault:
        return
    if gathered.recordings:
        gathered.order_by_number()
        pooled = pool(gathered)
        last_fall(pooled.recent)
        counts = [len(each.recording.ticks["time_s"]) for each in pooled.used]
        assert (
            max(counts) <= sum(len(r.ticks["time_s"]) for r in joined(pooled.used)) <= sum(counts)
        )

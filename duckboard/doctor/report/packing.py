"""The archive itself. It needs only the standard library, so a damaged release can make one."""

import html
import io
import json
import tarfile
import time

from msgspec import Struct

from duckboard.errors import Fault

FOLDER = "duckboard-report"


class Report(Struct, frozen=True):
    content: bytes
    verdict: str
    files: list[str]
    left_out: list[str]


def bare_report(damage: Fault, schema_version: int) -> Report:
    """All that can be said when the checks themselves cannot run."""
    verdict, left_out = f"Will it walk? Cannot tell: {damage}.", [f"all else: {damage.found}"]
    finding = {**damage.to_json(), "id": damage.code, "severity": "failed", "message": str(damage)}
    document = {"ok": False, "will_walk": None, "verdict": verdict, "findings": [finding]}
    text = json.dumps({"schema_version": schema_version, **document, "left_out": left_out})
    page = f"<!doctype html><meta charset=utf-8><h1>{html.escape(verdict)}</h1>"
    page += f"<p>{html.escape(damage.fix)}"
    files = {"report.html": page.encode(errors="replace"), "findings.json": text.encode()}
    return Report(packed(files), verdict, list(files), left_out)


def packed(files: dict[str, bytes]) -> bytes:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz", compresslevel=6) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"{FOLDER}/{name}")
            member.size, member.mtime = len(data), int(time.time())
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()

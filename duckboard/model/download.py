"""Fetches a model over HTTP, with the side files that it names and the manifest beside it."""

import contextlib
import re
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from pathlib import Path, PurePosixPath
from threading import Event
from urllib.parse import quote, unquote, urljoin, urlsplit

from duckboard.background import in_background
from duckboard.files import MIB
from duckboard.model.errors import OversizedPolicy, SourceFault
from duckboard.model.manifest import MANIFEST_NAME, SINGLE_POLICY_FILE
from duckboard.model.side_files import MAX_MODEL_BYTES, side_file_names

Progress = Callable[[str, int, int | None], None]
"""Called with a file's name, the bytes so far, and its size where that is known."""
TIMEOUT_S = 30
# Each TIMEOUT_S must bring this much. A socket's own timeout starts again with every byte.
_LEAST_BYTES = 30_000
_CHUNK_BYTES = 1 << 16
_PRIVATE = (401, 403)
_MISSING = (404, 410)
_PASSING = (408, 429)
_OPENS_AN_OBJECT = re.compile(rb"[^\w<]*\{")


class DownloadFault(SourceFault):
    code = "download.failed"


class RefusedDownload(DownloadFault):
    """The server answered, and would answer the same again."""


class MissingDownload(RefusedDownload):
    code = "download.missing"


class PrivateDownload(RefusedDownload):
    code = "download.private"


class CutOffDownload(DownloadFault):
    code = "download.cut_off"


class SlowDownload(DownloadFault):
    code = "download.too_slow"


def download_url(url: str, folder: Path, progress: Progress) -> Path:
    try:
        name = PurePosixPath(unquote(urlsplit(url).path)).name
    except ValueError as error:
        raise _failed(url, str(error)) from None

    def beside(other: str, limit: int) -> bytes:
        return get(urljoin(url, quote(other)), other, limit, progress)

    content = get(url, name, MAX_MODEL_BYTES, progress)
    model = save_model(content, name, folder, beside)
    # Some servers answer any name with a page, or with a refusal. That means no manifest.
    with contextlib.suppress(RefusedDownload):
        manifest = beside(MANIFEST_NAME, MIB)
        if _OPENS_AN_OBJECT.match(manifest):
            (folder / MANIFEST_NAME).write_bytes(manifest)
    return model


def save_model(
    content: bytes, name: str, folder: Path, beside: Callable[[str, int], bytes]
) -> Path:
    """Write the model into `folder`, and its side files, which `beside` fetches up to a limit."""
    plain = name.isprintable() and name.lower().endswith(".onnx") and not {*name} & {*"\\:"}
    model = folder / (name if plain else SINGLE_POLICY_FILE)
    model.write_bytes(content)
    room = MAX_MODEL_BYTES - len(content)
    for side_file in side_file_names(content, model):
        weights = beside(side_file, room)
        room -= len(weights)
        (folder / side_file).parent.mkdir(parents=True, exist_ok=True)
        (folder / side_file).write_bytes(weights)
    return model


def get(
    url: str, name: str, limit: int, progress: Progress, headers: Mapping[str, str] | None = None
) -> bytes:
    """`headers` go to this server alone, so that a redirect cannot carry a token elsewhere."""
    # Imported here, since a command that is given a local file needs no HTTP.
    from urllib3.exceptions import HTTPError, LocationParseError

    from duckboard.model.request import request

    content, given_up = bytearray(), Event()

    def receive() -> None:
        with request(url, headers or {}, 2 * TIMEOUT_S) as response:
            if response.status >= 300:
                raise refusal(public_url(url), response.status)
            size = response.length_remaining
            while max(size or 0, len(content)) <= limit:
                try:
                    chunk = response.read1(_CHUNK_BYTES, decode_content=False)
                except HTTPError:
                    raise _cut_off(url, len(content), size) from None
                if not chunk or given_up.is_set():
                    return
                content.extend(chunk)
                progress(name, len(content), size)
            raise _oversized(url, limit, size)

    # On a thread, since a server may also drip its headers, where no read returns.
    download, before = in_background(receive), 0
    try:
        while not wait([download], TIMEOUT_S).done:
            if (arrived := len(content) - before) < _LEAST_BYTES:
                raise _too_slow(url, arrived)
            before += arrived
        download.result()
    except LocationParseError:  # its text may quote the address, with its token
        raise _failed(url, "it is no valid address") from None
    except (HTTPError, ValueError) as error:
        raise _failed(url, str(error.__cause__ or error)) from None
    finally:
        given_up.set()
    return bytes(content)


def public_url(url: str) -> str:
    """Without a password or a query, which may hold a token, and so fit for a log."""
    scheme, _, rest = url.partition("?")[0].partition("#")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def refusal(subject: str, status: int) -> DownloadFault:
    kind, what, fix = DownloadFault, "was not sent by the server", "try again later"
    if status in _MISSING:
        kind, what, fix = MissingDownload, "was not found", "correct the address"
    elif status in _PRIVATE:
        kind, what = PrivateDownload, "is private"
        fix = "get access to it; or download it yourself, and give the file"
    elif 400 <= status < 500 and status not in _PASSING:
        kind, fix = RefusedDownload, "check the address; a signed one may have expired"
    message = f"{subject} {what} (HTTP {status})"
    return kind(message, expected="a file to download", found=f"HTTP {status}", fix=fix)


def _oversized(url: str, limit: int, size: int | None) -> OversizedPolicy:
    return OversizedPolicy(
        f"{public_url(url)} is over the size limit, so its download was stopped",
        expected=f"at most {limit:,} bytes; a model and its side files share "
        f"{MAX_MODEL_BYTES // MIB} MiB",
        found=f"{size:,} bytes" if size else "more",
        fix="check that this is the right file: a walking policy is about 1 MB",
    )


def _too_slow(url: str, arrived: int) -> SlowDownload:
    return SlowDownload(
        f"the download of {public_url(url)} was stopped: {arrived:,} bytes came in {TIMEOUT_S} s",
        expected=f"at least {_LEAST_BYTES:,} bytes in each {TIMEOUT_S} s",
        found=f"{arrived:,} bytes",
        fix="check the connection; or download it yourself, and give the file",
    )


def _cut_off(url: str, received: int, size: int | None) -> CutOffDownload:
    return CutOffDownload(
        f"the download of {public_url(url)} was cut off after {received:,} bytes",
        expected=f"{size:,} bytes" if size else "the whole file",
        found=f"{received:,} bytes",
        fix="check the connection, and try again",
    )


def _failed(url: str, reason: str) -> DownloadFault:
    return DownloadFault(
        f"{public_url(url)} cannot be downloaded: {reason}",
        expected="a server that answers",
        found=reason,
        fix="check the address and the connection",
    )

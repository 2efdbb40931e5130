"""Fetches a model over HTTP, with the side files that it names and the manifest beside it."""

import base64
import contextlib
import http.client
import re
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote, unquote_to_bytes, urljoin, urlsplit

from duckboard.files import MIB
from duckboard.model.errors import OversizedPolicy, SourceFault
from duckboard.model.manifest import MANIFEST_NAME, SINGLE_POLICY_FILE
from duckboard.model.side_files import MAX_MODEL_BYTES, side_file_names

Progress = Callable[[str, int, int | None], None]
"""Called with a file's name, the bytes so far, and its size where that is known."""
TIMEOUT_S = 30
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


class _Redirects(urllib.request.HTTPRedirectHandler):
    """A login follows a redirect only within its own server."""

    def redirect_request(
        self, req: urllib.request.Request, *args: Any, **kwargs: Any
    ) -> urllib.request.Request | None:
        new, login = super().redirect_request(req, *args, **kwargs), req.get_header("Authorization")
        if new and login and urlsplit(new.full_url)[:2] == urlsplit(req.full_url)[:2]:
            new.add_unredirected_header("Authorization", login)
        return new


def download_url(url: str, folder: Path, progress: Progress) -> Path:
    try:
        name = PurePosixPath(unquote(urlsplit(url).path)).name
    except ValueError as error:
        raise _failed(url, error) from None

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
    content, opener = bytearray(), urllib.request.build_opener(_Redirects)
    try:
        with opener.open(_request(url, headers or {}), timeout=TIMEOUT_S) as response:
            size = getattr(response, "length", None)
            while max(size or 0, len(content)) <= limit and (chunk := response.read(_CHUNK_BYTES)):
                content += chunk
                progress(name, len(content), size)
    except urllib.error.HTTPError as error:
        error.close()
        raise refusal(public_url(url), error.code) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        if content or isinstance(error, http.client.IncompleteRead):
            raise _cut_off(url, len(content), None) from None
        raise _failed(url, error) from None
    if max(size or 0, len(content)) > limit:
        raise OversizedPolicy(
            f"{public_url(url)} is over the size limit, so its download was stopped",
            expected=f"at most {limit:,} bytes; a model and its side files share "
            f"{MAX_MODEL_BYTES // MIB} MiB",
            found=f"{size:,} bytes" if size else "more",
            fix="check that this is the right file: a walking policy is about 1 MB",
        )
    if size and len(content) < size:
        raise _cut_off(url, len(content), size)
    return bytes(content)


def _request(url: str, headers: Mapping[str, str]) -> urllib.request.Request:
    # urllib would take a login for a part of the host's name, and send it to the name server.
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    plain = parts._replace(netloc=host).geturl()
    request = urllib.request.Request(quote(plain, safe="%/:=&?~#+!$,;'@()*[]"))
    if login:
        user, _, password = login.partition(":")
        pair = base64.b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
        request.add_unredirected_header("Authorization", f"Basic {pair}")
    for key, value in headers.items():
        request.add_unredirected_header(key, value)
    return request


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


def _cut_off(url: str, received: int, size: int | None) -> CutOffDownload:
    return CutOffDownload(
        f"the download of {public_url(url)} was cut off after {received:,} bytes",
        expected=f"{size:,} bytes" if size else "the whole file",
        found=f"{received:,} bytes",
        fix="check the connection, and try again",
    )


def _failed(url: str, error: Exception) -> DownloadFault:
    reason = str(getattr(error, "reason", error))
    return DownloadFault(
        f"{public_url(url)} cannot be downloaded: {reason}",
        expected="a server that answers",
        found=reason,
        fix="check the address and the connection",
    )

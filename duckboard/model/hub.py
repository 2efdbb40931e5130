"""Fetches a policy from a repository of the Hugging Face Hub, or of the one at HF_ENDPOINT."""

import re
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import urlsplit

from msgspec import Struct

from duckboard.background import in_background
from duckboard.files import MIB
from duckboard.model.download import (
    TIMEOUT_S,
    MissingDownload,
    PrivateDownload,
    Progress,
    get,
    refusal,
    save_model,
)
from duckboard.model.errors import MissingPolicy, PolicyFault, SeveralPolicies
from duckboard.model.manifest import MANIFEST_NAME
from duckboard.model.side_files import MAX_MODEL_BYTES

_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}"
_NAME = re.compile(rf"({_WORD}/{_WORD})(?:@([^:\s]+))?(?::(.+))?")
_LOG_IN = "if it is private, get access to it and run `hf auth login`, or set HF_TOKEN"


class HubName(Struct, frozen=True):
    repository: str
    revision: str | None
    file: str | None

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """From `ORG/NAME[@REV][:FILE]`."""
        match = _NAME.fullmatch(text)
        return cls(*match.groups()) if match else None

    def __str__(self) -> str:
        revision, file = self.revision and f"@{self.revision}", self.file and f":{self.file}"
        return f"{self.repository}{revision or ''}{file or ''}"


def download_from_hub(name: HubName, folder: Path, progress: Progress) -> tuple[Path, HubName]:
    """The model, and its whole name. Every file comes from the one commit that this gives."""
    commit, files = _list_files(name)
    file = PurePosixPath(_choose(name, files))

    def beside(other: str, limit: int) -> bytes:
        return _get(HubName(name.repository, commit, str(file.parent / other)), limit, progress)

    model = save_model(beside(file.name, MAX_MODEL_BYTES), file.name, folder, beside)
    if str(file.parent / MANIFEST_NAME) in files:
        (folder / MANIFEST_NAME).write_bytes(beside(MANIFEST_NAME, MIB))
    return model, HubName(name.repository, commit, str(file))


def _list_files(name: HubName) -> tuple[str | None, list[str]]:
    try:
        import huggingface_hub
    except ImportError:
        fix = "correct the path; for a Hub name, run `pip install 'duckboard[hub]'`"
        raise _not_there(name, "huggingface_hub is not installed to ask the Hub", fix) from None
    try:
        ask = partial(huggingface_hub.HfApi().model_info, name.repository, revision=name.revision)
        info = in_background(ask).result(TIMEOUT_S)
    except Exception as error:  # noqa: BLE001  (its HTTP library differs between its versions)
        raise _explain(name, error) from None
    return info.sha or name.revision, [each.rfilename for each in info.siblings or ()]


def _explain(name: HubName, error: Exception) -> PolicyFault:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return _private(name)
    if isinstance(error, errors.RevisionNotFoundError):
        why = f"the repository has no revision {name.revision}"
        return _not_there(name, why, "give one of its branches, tags or commits after the @")
    # The Hub answers alike for a private repository and for none.
    if _status(error) in (401, 403, 404):
        why = "the Hub has no such repository, or it is private"
        return _not_there(name, why, f"correct the path or the name; {_LOG_IN}")
    why = f"the Hub cannot be asked for a repository of this name ({_first_line(error)})"
    return _not_there(name, why, "correct the path; for a Hub name, check the connection")


def _choose(name: HubName, files: list[str]) -> str:
    models = sorted(file for file in files if file.lower().endswith(".onnx"))
    if name.file in files:
        return str(name.file)
    if len(models) == 1 and not name.file:
        return models[0]
    listed = ", ".join(models[:20]) or "no .onnx file"
    if name.file or not models:
        raise MissingDownload(
            f"{name.repository} has no {name.file or '.onnx file'}",
            expected=name.file or "an exported policy",
            found=listed,
            fix="name one of its models after the colon" if models else "ask for an ONNX export",
        )
    raise SeveralPolicies(
        f"{name} holds {len(models)} models: {listed}",
        expected="one model",
        found=listed,
        fix=f"name one, as in {name}:{models[0]}",
    )


def _get(name: HubName, limit: int, progress: Progress) -> bytes:
    """The library finds the file. It is read here, since the library has no limit on size."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    url = hf_hub_url(name.repository, str(name.file), revision=name.revision)
    try:
        metadata = in_background(partial(get_hf_file_metadata, url, timeout=TIMEOUT_S))
        location = metadata.result(TIMEOUT_S).location
    except Exception as error:  # noqa: BLE001  (as above)
        if status := _status(error):
            raise _private(name) if status in (401, 403) else refusal(str(name), status) from None
        raise _explain(name, error) from None
    on_the_hub = urlsplit(location)[:2] == urlsplit(url)[:2]
    return get(location, str(name.file), limit, progress, build_hf_headers() if on_the_hub else {})


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def _private(name: HubName) -> PrivateDownload:
    return PrivateDownload(
        f"{name.repository} is private or gated",
        expected="a repository that you may read",
        found="no access",
        fix=_LOG_IN,
    )


def _not_there(name: HubName, why: str, fix: str) -> MissingPolicy:
    """The name may as well be a mistyped path, so the message starts with that."""
    return MissingPolicy(
        f"no such file, and {why}",
        expected="a file, a folder, or a repository on the Hub",
        found="nothing at this path",
        fix=fix,
        path=Path(str(name)),
    )

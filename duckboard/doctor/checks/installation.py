"""The installed release and policy set, against the digests that they came with."""

import functools
from collections.abc import Iterator
from pathlib import Path

from duckboard import paths
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import (
    Finding,
    Result,
    finding,
    from_fault,
    no_permission,
)
from duckboard.errors import Fault
from duckboard.files import read_regular
from duckboard.interpreter import bundle_root
from duckboard.paths import Root
from duckboard.protocol.jsonrpc import Json
from duckboard.release.contents import MAX_INDEX_BYTES, Contents, Kind, file_digest, parse_contents
from duckboard.release.update import why_no_way_back
from duckboard.release.version_store import STOCK, VersionStore

_FORBIDDEN = "is not readable by this user"
_MOST_NAMED = 5
_CURRENT = {Kind.RELEASE: paths.CURRENT_RELEASE, Kind.POLICIES: paths.CURRENT_POLICY_SET}
_DAMAGED = {Kind.RELEASE: "installation.damaged", Kind.POLICIES: "installation.policy_set_damaged"}


def check(evidence: Evidence) -> Result:
    findings: list[Finding] = []
    parts = []
    facts: Json = {}
    for kind, key in ((Kind.RELEASE, "release"), (Kind.POLICIES, "policy_set")):
        store = VersionStore.of(kind, evidence.root)
        findings += _trial(evidence, store)
        folder = _CURRENT[kind] if store.current not in (None, STOCK) else None
        if kind is Kind.RELEASE and evidence.live:
            folder = folder or bundle_root()
        if not folder:
            continue
        try:
            contents = _contents(evidence.root, kind, folder)
        except Fault as fault:
            parts.append(f"the {kind.noun} has no list of files")
            message = f"the {kind.noun} is damaged: {folder / kind.index_name}: {fault.message}"
            damaged = from_fault(_DAMAGED[kind], fault, message, **_remedy(evidence, store))
            findings.append(no_permission(folder) if fault.denied else damaged)
            continue
        facts[key] = contents.version
        parts.append(f"{kind.noun} {contents.version} ({len(contents.files):,} files)")
        findings += _verify(evidence, store, folder, contents)
    if not parts:
        return Result("no bundle is installed", findings, skipped=True)
    return Result(", ".join(parts), findings, facts=facts)


def installed_version(evidence: Evidence) -> str | None:
    try:
        return _contents(evidence.root, Kind.RELEASE, paths.CURRENT_RELEASE).version
    except Fault:
        return None


def _contents(root: Root, kind: Kind, folder: Path) -> Contents:
    index = read_regular(root.locate(folder / kind.index_name), MAX_INDEX_BYTES)
    return parse_contents(kind, index, folder)


def _verify(
    evidence: Evidence, store: VersionStore, folder: Path, contents: Contents
) -> Iterator[Finding]:
    damage = dict(_damage(evidence.root, folder, contents))
    if forbidden := [name for name, how in damage.items() if how == _FORBIDDEN]:
        yield no_permission(folder / forbidden[0])
    told = [f"{name} {how}" for name, how in damage.items() if how != _FORBIDDEN]
    if not told:
        return
    kind = contents.kind
    more = f", and {len(told) - _MOST_NAMED:,} more" if len(told) > _MOST_NAMED else ""
    explains = [str(folder / name) for name in damage]
    if kind is Kind.RELEASE and evidence.live:
        explains += ["runtime.missing", "runtime.broken"]
        if evidence.driver == "duckboard":
            explains.append("daemon.not_running")
    yield finding(
        _DAMAGED[kind],
        f"{kind.noun} {contents.version} is damaged: {told[0]}",
        expected=f"the {len(contents.files):,} files of {folder / kind.index_name}",
        found=", ".join(told[:_MOST_NAMED]) + more,
        **_remedy(evidence, store),
        explains=tuple(explains),
    )


def _damage(root: Root, folder: Path, contents: Contents) -> Iterator[tuple[str, str]]:
    # A bundle has thousands of files in a few hundred folders.
    locate_folder = functools.cache(lambda name: root.locate(folder / name))
    for name, digest in contents.files.items():
        parent, _, last = name.rpartition("/")
        file = locate_folder(parent) / last
        try:
            file = root.locate(folder / name) if file.is_symlink() else file
            if not file.is_file():
                yield name, "is missing"
            elif file_digest(file) != digest:
                yield name, "has changed"
        except PermissionError:
            yield name, _FORBIDDEN
        except OSError as error:
            yield name, f"cannot be read ({error.strerror})"


def _remedy(evidence: Evidence, store: VersionStore) -> dict[str, str]:
    again = "install the same archive again; if that keeps being needed, replace the card"
    if why_no_way_back(evidence.root, store):
        return {"fix": again, "command": evidence.root_command("release", "install", "ARCHIVE")}
    which = ["--policies"] * (store.kind is Kind.POLICIES)
    command = evidence.root_command("release", "rollback", *which)
    return {"fix": f"go back to {store.previous} with this, or {again}", "command": command}


def _trial(evidence: Evidence, store: VersionStore) -> Iterator[Finding]:
    if store.fallback:
        yield finding(
            "installation.on_trial",
            f"{store.kind.noun} {store.current} is on trial: its update has not finished",
            expected="an update that was kept or undone",
            found=f"{store.current} in place of {store.fallback}",
            fix="wait if the update still runs; otherwise undo it",
            command=evidence.root_command("release", "settle"),
        )

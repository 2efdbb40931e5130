import gzip
import json
import os
import tarfile

import pytest

from duckboard.release.activation import exclusively
from duckboard.release.contents import Kind
from duckboard.release.errors import BadArchive
from duckboard.release.payload import from_archive
from tests.support.releases import ARCH, STATE, archive_of, tree

TOP = f"duckboard-2.0.0-{ARCH}"


def member(name, kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    info.type = kind
    for key, value in fields.items():
        setattr(info, key, value)
    return info


def link(name, target, kind=tarfile.SYMTYPE):
    return member(f"{TOP}/{name}", kind, linkname=target)


def unpack(machine, archive):
    store = machine.store(Kind.RELEASE)
    with exclusively(machine), archive.open("rb") as file:
        store.point("previous", store.add(from_archive(file, archive)))


def assert_refused_without_trace(machine, archive, reason):
    everything = machine.root.folder.parent
    before = tree(everything)
    with pytest.raises(BadArchive, match=reason):
        unpack(machine, archive)
    assert tree(everything) == before


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ([member(f"{TOP}/../../escaped")], "leaves its folder"),
        ([member(f"/{TOP}/escaped")], "leaves its folder"),
        ([member("beside/file")], "outside its one folder"),
        ([link("out", "../.."), member(f"{TOP}/out/escaped")], "through a link"),
        ([link("out", "/etc")], "link out leaves its folder"),
        ([link("here", "."), link("out", "here/..")], "link out leaves its folder"),
        ([link("hard", "../../history.jsonl", tarfile.LNKTYPE)], "no file of this archive"),
        ([link("check.json", "bundle.json")], "twice"),
        ([member(f"{TOP}/pipe", tarfile.FIFOTYPE)], "device or a pipe"),
    ],
)
def test_an_archive_cannot_reach_outside_its_folder(machine, bundles, members, reason):
    assert_refused_without_trace(machine, archive_of(bundles("2.0.0"), *members), reason)


def test_over_a_gibibyte_is_refused_from_the_header_alone(machine, tmp_path):
    archive = tmp_path / "huge.tar.gz"
    archive.write_bytes(gzip.compress(member(f"{TOP}/zeros", size=(1 << 30) + 1).tobuf()))
    assert_refused_without_trace(machine, archive, "over 1 GiB")


@pytest.mark.parametrize("share", [0, 0.01, 0.3, 0.6, 0.9])
def test_a_truncated_archive_is_refused(machine, bundles, share):
    archive = archive_of(bundles("2.0.0"))
    os.truncate(archive, int(archive.stat().st_size * share))
    assert_refused_without_trace(machine, archive, "not a whole bundle")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"format": 2}, "format 2"),
        ({"version": "../../x"}, "the version"),
        ({"version": 2}, "mistyped"),
        ({"files": {"../x": ""}}, "outside its folder"),
        ({"files": {"gone": ""}}, "gone is missing"),
    ],
)
def test_a_wrong_index_is_refused(machine, bundles, change, reason):
    index = bundles("2.0.0") / "bundle.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | change))
    assert_refused_without_trace(machine, archive_of(index.parent), reason)


def test_inner_links_are_kept_and_special_bits_are_not(machine, root, bundles):
    members = [
        link("soft", "bin/duckboard"),
        link("hard", f"{TOP}/check.json", tarfile.LNKTYPE),
        member(f"{TOP}/setuid", mode=0o6777, uid=1234),
    ]
    unpack(machine, archive_of(bundles("2.0.0"), *members))
    folder = root / STATE / "releases/2.0.0"
    assert (folder / "soft").samefile(folder / "bin/duckboard")
    assert (folder / "hard").samefile(folder / "check.json")
    status = (folder / "setuid").stat()
    assert (status.st_mode & 0o7777, status.st_uid) == (0o755, os.geteuid())

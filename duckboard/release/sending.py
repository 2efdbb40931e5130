"""The laptop's half of an install: look at the robot, verify the archive, and send it."""

import io
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from msgspec import Struct
from packaging.version import Version

from duckboard import paths
from duckboard.client.shell import Shell
from duckboard.client.snapshot import Snapshot
from duckboard.errors import Fault
from duckboard.release.architecture import require_built_for
from duckboard.release.contents import Contents, Kind, parse_contents
from duckboard.release.installer import first_keys, require_release
from duckboard.release.keys import Key, key_file_text, keys_in, require_trusted
from duckboard.release.payload import from_archive
from duckboard.release.signature import read_signature, signature_path, verified_by
from duckboard.release.update import require_supported

STATE_DIR = PurePosixPath(paths.STATE_DIR.as_posix())
COMMAND = STATE_DIR / "current/bin/duckboard"
# Up to this release, the robot's own command does not ask before it drops its balance.
_NEVER_ASKS = Version("0.2.0")
_KEY_FILES = 'for f in "$0"/*.[pP][uU][bB]; do cat "$f" 2>/dev/null; printf "\\000"; done'
_UNPACK = 'mkdir bundle && tar -xzof "$0" -C bundle && rm "$0" && mv bundle/* release'


class Sent(Struct, frozen=True):
    contents: Contents
    first: bool
    words: list[object]
    """The robot's command that installs it."""


def is_installed(shell: Shell) -> bool:
    return shell.run("test", "-L", STATE_DIR / "current").status == 0


def current_release(shell: Shell) -> Contents | None:
    index = STATE_DIR / "current" / Kind.RELEASE.index_name
    try:
        return parse_contents(Kind.RELEASE, shell.read(index) or b"", Path(index))
    except Fault:
        return None


def send(
    shell: Shell,
    archive: Path,
    key_files: Sequence[Path],
    say: Callable[[str], None],
    progress: Callable[[int, int], None],
) -> Sent:
    """Nothing is sent unless it is signed by a key that the robot trusts, or is about to."""
    first = not is_installed(shell)
    keys = first_keys(archive, key_files) if first else _keys_of(shell)
    if not first:
        require_trusted(key_files, keys)
    say(f"verifying {archive.name}")
    with verified_by(archive, keys) as file:
        payload = from_archive(file, archive)
        if first:
            require_release(payload)
        require_supported(payload.contents)
        require_built_for(shell.must("uname", "-m").decode().strip(), payload)
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        there = shell.put(archive.name, file, size, lambda _: progress(file.tell(), size))
    if not first:
        _put_bytes(shell, signature_path(archive).name, read_signature(archive).text)
        return Sent(payload.contents, first, [COMMAND, "release", "install", there])
    say("unpacking")
    shell.must("sh", "-c", _UNPACK, there)
    words: list[object] = ["sh", "release/install.sh"]
    for key in keys:
        say(f"the robot will trust key {key.id}, from {key.file}")
        words += ["--trust", _put_bytes(shell, f"{key.id}.pub", key_file_text(key.text))]
    return Sent(payload.contents, first, words)


def would_topple_unasked(
    shell: Shell, release: Contents | None, options: Sequence[str], *, taking_over: bool = False
) -> bool:
    """Whether the robot may balance with no policy to sit with, under a release that never asks."""
    if release is None or Version(release.version) > _NEVER_ASKS:
        return False
    try:
        now = Snapshot.read(json.loads(shell.run(COMMAND, "status", "--json", *options).out))
    except ValueError:
        now = Snapshot.read({})
    if not now.policies:  # only a missing socket shows that nothing balances it
        socket = options[-1].removeprefix("--socket=") if options else paths.SOCKET.as_posix()
        return shell.run("test", "-S", socket).status == 0
    can_sit = any(slot.slot == "sitstand" and slot.path for slot in now.policies.slots)
    if taking_over:  # it restarts robotd alone, and the other commands our agent alone
        return not (now.agent or can_sit or now.policies.homed is False)
    return bool(now.agent.enabled) and not (can_sit or now.agent.fallen)


def _keys_of(shell: Shell) -> list[Key]:
    texts = shell.run("sh", "-c", _KEY_FILES, STATE_DIR / paths.TRUSTED_KEYS.name).out.split(b"\0")
    with tempfile.TemporaryDirectory() as folder:
        for number, text in enumerate(texts):
            Path(folder, f"{number}.pub").write_bytes(text)
        return keys_in(Path(folder).iterdir())[0]


def _put_bytes(shell: Shell, name: str, content: bytes) -> str:
    return shell.put(name, io.BytesIO(content), len(content), lambda _: None)

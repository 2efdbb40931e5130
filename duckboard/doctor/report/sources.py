"""Gathers what a report holds. What cannot be had is noted, and stops nothing."""

import codecs
import contextlib
import os
import platform
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from duckboard import paths
from duckboard.client.robot import Robot
from duckboard.client.watch import sample_states
from duckboard.doctor.own_values import Withheld, own_config, own_manifest, own_variables
from duckboard.errors import Fault
from duckboard.files import MIB, MissingFile, read_regular
from duckboard.interpreter import bundle_revision
from duckboard.model.manifest import MANIFEST_NAME
from duckboard.paths import Root
from duckboard.policy.runtime import packaged_version
from duckboard.protocol.jsonrpc import Json
from duckboard.protocol.state import State
from duckboard.release.history import HISTORY

if TYPE_CHECKING:
    from duckboard.recording.file import Recording

JOURNAL_LINES = 1000
RECORDINGS = 3
LIVE_TICKS = 100
_LIVE_TIMEOUT_S = 3
_JOURNALS = {
    "journal.txt": ("--unit=duckboard*", "--unit=robotd"),
    "kernel.txt": ("--priority=warning", "_TRANSPORT=kernel"),
}


class Sources(Struct):
    diagnosis: Json
    versions: Json = field(default_factory=dict)
    configs: dict[str, str] = field(default_factory=dict)
    """By their names in the archive, as are `texts` and `recordings`."""
    texts: dict[str, str] = field(default_factory=dict)
    recordings: dict[str, "Recording"] = field(default_factory=dict)
    states: list[State] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    withheld: Withheld = field(default_factory=list)

    @contextlib.contextmanager
    def trying(self, what: object) -> Iterator[None]:
        try:
            yield
        except MissingFile:
            pass
        except Fault as fault:
            self.left_out.append(f"{what}: {fault.message}")
        except Exception as error:  # noqa: BLE001  (a report is wanted most from a broken robot)
            self.left_out.append(f"{what}: {type(error).__name__}: {error}")


def gather(diagnosis: Json, root: Root, timeout_s: float) -> Sources:
    sources, places = Sources(diagnosis), diagnosis["paths"]
    state_dir = Path(places["state_dir"] or paths.STATE_DIR)
    policy_dir = Path(places["policy_dir"] or paths.STOCK_POLICY_DIR)
    files = places["config_files"] or [paths.BASE_CONFIG, paths.UPPER_CONFIG]
    names = ("robotd.toml",) if len(files) == 1 else ("base.toml", "upper.toml")
    for name, file in zip(names, files, strict=True):
        with sources.trying(file):
            text = _read_text(root, Path(file))
            sources.configs[f"configs/{name}"] = own_config(text, sources.withheld)
    with sources.trying(env := state_dir / "agent.env"):
        text = _read_text(root, env)
        sources.configs["configs/agent.env"] = own_variables(text, sources.withheld)
    with sources.trying(manifest := policy_dir / MANIFEST_NAME):
        sources.configs["configs/manifest.json"] = own_manifest(_read_text(root, manifest))
    with sources.trying(HISTORY):
        sources.texts["history.jsonl"] = _read_text(root, HISTORY)
    for name, matches in _JOURNALS.items():
        with sources.trying(name):
            _add_journal(sources, name, matches, root, timeout_s)
    with sources.trying("versions"):
        sources.versions = _versions(diagnosis, root)
    if diagnosis["agent"] and places["socket"]:
        with (
            sources.trying("the last 30 s"),
            Robot(Path(places["socket"]), timeout_s=timeout_s) as robot,
        ):
            path = robot.record()
            sources.recordings[f"recordings/{path.name}"] = _load(root, path)
    with sources.trying("recordings"):
        _add_recordings(sources, root, state_dir / "recordings")
    if diagnosis["health"] and places["socket"]:
        sources.states = sample_states(Path(places["socket"]), LIVE_TICKS, _LIVE_TIMEOUT_S)
    return sources


def _read_text(root: Root, path: Path) -> str:
    """Also a file that Notepad saved as UTF-16, which may be the very fault to report."""
    content = read_regular(root.locate(path), MIB)
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", "replace")
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")


def _add_journal(
    sources: Sources, name: str, matches: tuple[str, ...], root: Root, timeout_s: float
) -> None:
    """A card's journal is read by this machine's journalctl."""
    command = ["journalctl", "--no-pager", "--all", "--output=short-iso", f"-n{JOURNAL_LINES}"]
    if root.folder:
        command.append(f"--directory={root.locate(Path('/var/log/journal'))}")
    done = subprocess.run([*command, *matches], input=b"", capture_output=True, timeout=timeout_s)
    # Without the right to read the system's journal, it only says so on stderr.
    if said := done.stderr.decode(errors="replace").strip():
        sources.left_out.append(f"{name}: {said.splitlines()[0]}")
    tail = done.stdout[-MIB:].decode(errors="replace")
    if len(done.stdout) > MIB:
        tail = tail.partition("\n")[2]  # half a line may be a secret without its name
    if tail and not tail.startswith("-- No entries"):
        sources.texts[name] = tail


def _versions(diagnosis: Json, root: Root) -> Json:
    system = hostname = ""
    with contextlib.suppress(Fault):
        hostname = _read_text(root, Path("/etc/hostname")).strip()
    with contextlib.suppress(Fault):
        fields = _read_text(root, Path("/etc/os-release")).partition("PRETTY_NAME=")[2]
        system = fields.partition("\n")[0].strip("\"'")
    return {
        **{key: diagnosis[key] for key in ("serial", "release", "policy_set", "daemon", "runtime")},
        "system": system or None,
        "hostname": hostname or None,
        "examiner": {
            "duckboard": diagnosis["version"],
            "revision": bundle_revision(),
            "python": platform.python_version(),
            "numpy": packaged_version("numpy"),
            "kernel": platform.release(),
            "machine": platform.machine(),
        },
    }


def _add_recordings(sources: Sources, root: Root, folder: Path) -> None:
    """The newest few, the newest fall and fault however old, and the walks kept for `fit`."""
    from duckboard.recording.file import KEPT_WALKS, list_recordings

    with contextlib.suppress(FileNotFoundError):
        os.listdir(root.locate(folder))  # a glob would hide that it is forbidden
    newest = [path.name for path in reversed(list_recordings(root.locate(folder)))]
    names = [name for name in newest if f"recordings/{name}" not in sources.recordings]
    faults = [name for name in names if not name.endswith("-requested.npz")]
    falls = [name for name in names if name.endswith("-fall.npz")]
    for name in dict.fromkeys([*names[:RECORDINGS], *faults[:1], *falls[:1], *KEPT_WALKS]):
        with sources.trying(folder / name):
            sources.recordings[f"recordings/{name}"] = _load(root, folder / name)


def _load(root: Root, path: Path) -> "Recording":
    from duckboard.recording.file import load_recording

    return load_recording(root.locate(path))

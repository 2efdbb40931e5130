"""What makes the card this robot's: the release, the policy set, the config and the body."""

import io
from collections.abc import Iterable
from pathlib import Path

import tomlkit

from duckboard import paths
from duckboard.bake.stage import Stage
from duckboard.bake.volume import Node
from duckboard.config.agent_env import AGENT_ENV, parse_agent_env, with_body
from duckboard.config.layers import parse_layer, read_layer
from duckboard.errors import ConfigFault
from duckboard.files import MIB, read_regular
from duckboard.release.contents import Kind, contents_if_any
from duckboard.release.group import STORE, ensure_group
from duckboard.release.installer import lay_release
from duckboard.release.keys import Key
from duckboard.release.payload import bad_archive, from_archive
from duckboard.release.policy_sets import files_of_set, lay_policy_set, staged_set
from duckboard.release.units import ROBOTD, Units
from duckboard.release.version_store import VersionStore

_LARGEST_SET = 256 * MIB
# All that the installer looks at. It works on a plain folder, so these are copied in beforehand.
_INSTALLERS_FILES = (
    *("/etc/group", "/etc/gshadow", "/usr/local/bin/duckboard"),
    *(f"{prefix}/lib/systemd/system/{ROBOTD}" for prefix in ("", "/usr", "/usr/local")),
)


def add_release(stage: Stage, bundle: Path, keys: Iterable[Key]) -> list[str]:
    """Returns notes."""
    stage.fetch_tree(Path("/etc/systemd"))
    stage.fetch_tree(paths.STATE_DIR)
    for file in _INSTALLERS_FILES:
        stage.fetch(Path(file))
    lay_release(stage.folder, bundle, keys)
    store = stage.fetch(STORE)
    stage.choose(store, Node(stage.copy_of(store).stat().st_mode, 0, ensure_group(stage.root) or 0))
    if Units(stage.root).robotd_is_masked:
        return [f"masked {ROBOTD}; on the robot, `duckboard service hand-back` restores it"]
    return []


def add_policies(stage: Stage, source: Path) -> None:
    """`source` is a folder, or an archive from `release pack`."""
    if source.is_dir():
        packed = contents_if_any(Kind.POLICIES, source)
        with staged_set(source, files_of_set(source), "0") as staged:
            lay_policy_set(stage.folder, staged, packed.version if packed else "0")
        return
    payload = from_archive(io.BytesIO(read_regular(source, _LARGEST_SET)), source)
    if payload.contents.kind is not Kind.POLICIES:
        raise bad_archive(source, "it is a release, and --policies takes a policy set")
    store = VersionStore.of(Kind.POLICIES, stage.root)
    store.point("current", store.add(payload))


def set_config(stage: Stage, config: Path | None, board: str) -> None:
    """The upper file becomes `config`, or stays the image's own, and names the board."""
    if config:
        content = read_regular(config, MIB)
    else:
        content = read_layer(paths.UPPER_CONFIG, stage.root) or b""
    named = parse_layer(content, config or paths.UPPER_CONFIG).get("board", {}).get("version")
    if config and named not in (None, board):
        raise ConfigFault(
            f"is for the board {named}, and --board is {board}",
            expected=f'board.version = "{board}", or no such key',
            found=f'"{named}"',
            fix="correct the one that is wrong: the wrong board turns the IMU by 90 degrees",
            path=config,
        )
    document = tomlkit.parse(content.decode("utf-8-sig").replace("\r\n", "\n"))
    document.setdefault("board", tomlkit.table())["version"] = board
    stage.write_text(paths.UPPER_CONFIG, tomlkit.dumps(document))


def set_body(stage: Stage, body: str | None) -> str:
    """Returns the body that the card will have: without `body`, what its agent.env says."""
    settings = stage.read_text(AGENT_ENV) or ""
    if body is None:
        return parse_agent_env(settings).body
    stage.write_text(AGENT_ENV, with_body(settings, body))
    return body

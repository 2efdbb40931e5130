"""What robotd does on this robot, and the agent does not."""

from duckboard.config.layers import Table, read_config
from duckboard.errors import ConfigFault
from duckboard.paths import Root

# By the section of robotd.toml whose `enabled = false` turns each off.
_FEATURES = {
    "audio": "sound: its voice, and its hearing of petting and noises",
    "emotions": "emotions, such as those on the gamepad's Y button and bumpers",
    "idle": "the head's idle glances",
}
_ALWAYS = (
    "games: theremin, chorale, laser tracking, soccer and the autonomous mode",
    "updates of the stock daemon, until you hand back",
)
_FACE_BOARD = "the flashlight, and the stream of the head's IMU"


def lost_by_take_over(root: Root) -> list[str]:
    try:
        config = read_config(None, root)
    except ConfigFault:
        return [*_FEATURES.values(), _FACE_BOARD, *_ALWAYS]
    lost = [text for name, text in _FEATURES.items() if not _is_off(config.table, name)]
    if config.settings.board.version != "zero3":
        lost.append(_FACE_BOARD)
    return [*lost, *_ALWAYS]


def _is_off(table: Table, name: str) -> bool:
    section = table.get(name)
    return isinstance(section, dict) and section.get("enabled") is False

"""Where things are on a robot, and how to find them inside a mounted card."""

import os
from pathlib import Path

from msgspec import Struct

from duckboard.symlinks import resolve_links

SOCKET = Path("/run/robotd.sock")
BASE_CONFIG = Path("/etc/robot/robotd.toml")
UPPER_CONFIG = Path("/var/lib/robot/robotd.toml")
STOCK_POLICY_DIR = Path("/opt/robot/policies/current")
STOCK_PICKUP_DETECTOR = Path("/opt/robot/daemon/current/models/pickup_detector.onnx")
COMMUNITY_POLICIES = Path("/var/lib/robot/policies")

STATE_DIR = Path("/var/lib/robot/duckboard")
RELEASES = STATE_DIR / "releases"
CURRENT_RELEASE = STATE_DIR / "current"
TRUSTED_KEYS = STATE_DIR / "trusted_keys"
POLICY_SETS = STATE_DIR / "policies"
CURRENT_POLICY_SET = POLICY_SETS / "current"

BOARD_IDENTITIES = ("/proc/device-tree/serial-number", "/etc/machine-id")


class Root(Struct, frozen=True):
    """A robot's file system: this machine's own, or a mounted card or copy at `folder`."""

    folder: Path | None = None

    def locate(self, path: Path) -> Path:
        """Where to open a robot's `path`. Links and `..` never lead out of the folder."""
        if self.folder is None:
            return path
        folder = self.folder

        def target_of(step: Path) -> Path | None:
            link = folder.joinpath(*step.parts[1:])
            return link.readlink() if os.path.islink(link) else None

        return folder.joinpath(*resolve_links(path, target_of).parts[1:])


LIVE = Root()


def default_policy_dir(root: Root = LIVE) -> Path:
    """Our own installed set where there is one, else the stock updater's."""
    installed = os.path.isdir(root.locate(CURRENT_POLICY_SET))
    return CURRENT_POLICY_SET if installed else STOCK_POLICY_DIR

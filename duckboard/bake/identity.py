"""Takes out of an image what each card must make for itself."""

from pathlib import Path

from duckboard.bake.stage import Stage
from duckboard.release.units import make_link

_MACHINE_ID = Path("/etc/machine-id")
_DBUS_MACHINE_ID = Path("/var/lib/dbus/machine-id")
_SECRETS = (Path("/var/lib/systemd/random-seed"), Path("/var/lib/systemd/credential.secret"))


def forget_identity(stage: Stage) -> None:
    # Empty, not absent: systemd then makes an id without running its first-boot questions and
    # presets, and has a file to mount one over where the root is read-only.
    if (stage.read_text(_MACHINE_ID) or "").strip() not in ("", "uninitialized"):
        stage.write_text(_MACHINE_ID, "")
    # systemd would take the id from D-Bus's copy.
    if stage.read_text(_DBUS_MACHINE_ID):
        make_link(stage.copy_of(stage.entry(_DBUS_MACHINE_ID)), _MACHINE_ID)
    for secret in _SECRETS:
        stage.copy_of(stage.entry(secret)).unlink(missing_ok=True)

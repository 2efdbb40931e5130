"""Replaces the image's SSH host keys with links to keys that each card makes when it boots.

They are made in /var/lib/robot, since a read-only root would leave sshd with none.
"""

from pathlib import Path

from duckboard.bake.overlay import replacement
from duckboard.bake.stage import Stage
from duckboard.release.units import make_link

_SSH = Path("/etc/ssh")
_DROPBEAR = Path("/etc/dropbear")
_KEYGEN = Path("/usr/bin/ssh-keygen")
_OWN_KEYS = Path("/var/lib/robot/ssh")
_UNIT = Path("/etc/systemd/system/ssh-host-keys.service")
_KINDS = ("ed25519", "ecdsa", "rsa")
# A key gets its name only once it is whole on the card, so a power cut only repeats the work.
_UNIT_TEXT = """\
[Unit]
Description=Make this card's own SSH host keys
RequiresMountsFor={folder}
Before=ssh.service sshd.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -ec 'mkdir -p -m 700 {folder}; cd {folder}; \\
    for kind in {kinds}; do \\
        key=ssh_host_$${{kind}}_key; \\
        [ ! -s $$key ] || continue; \\
        rm -f new new.pub; {keygen} -q -t $$kind -N "" -f new; \\
        mv new.pub $$key.pub; sync; mv new $$key; sync; \\
    done'

[Install]
WantedBy=multi-user.target
"""


def renew_host_keys(stage: Stage, overlay: Path | None, notes: list[str]) -> list[str]:
    """Adds to `notes` what was changed, and returns warnings."""
    card, warnings = stage.card, []
    if any(name.endswith("_host_key") for name in card.listing(card.resolve(_DROPBEAR))):
        warnings.append(f"every card will share the SSH host keys in {_DROPBEAR}")
    chosen = [kind for kind in _KINDS if replacement(overlay, _key(kind))]
    if chosen:
        warnings.append("every card will share the SSH host keys of the overlay")
    # An image that has no keys already makes them in its own way.
    kinds = [kind for kind in _KINDS if kind not in chosen and card.read(_key(kind))]
    if not kinds:
        return warnings
    if not card.node(card.resolve(_KEYGEN)):
        return [*warnings, f"every card will share the image's SSH host keys: it has no {_KEYGEN}"]
    for kind in kinds:
        for file in (_key(kind), _key(kind).with_suffix(".pub")):
            stage.copy_of(stage.fetch(file)).unlink(missing_ok=True)
            make_link(stage.copy_of(stage.entry(file)), _OWN_KEYS / file.name)
    stage.write_text(
        _UNIT, _UNIT_TEXT.format(folder=_OWN_KEYS, kinds=" ".join(kinds), keygen=_KEYGEN)
    )
    wanted = stage.entry(_UNIT.parent / "multi-user.target.wants" / _UNIT.name)
    make_link(stage.copy_of(wanted), _UNIT)
    notes.append("removed the image's SSH host keys; each card makes its own at its first boot")
    return warnings


def _key(kind: str) -> Path:
    return _SSH / f"ssh_host_{kind}_key"

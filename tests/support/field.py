"""A stock robot behind real sshd, whose system folders are a test's own, in namespaces."""

import contextlib
import os
import signal
from types import SimpleNamespace

from tests.support.agent import ANY_SPEED
from tests.support.policy_sets import write_set
from tests.support.releases import STATE, stock_root
from tests.support.remote import remote_login
from tests.support.waiting import wait_for

PASSWORD = "quack\n"
# A busy machine makes the emulated bus miss replies.
_ANY_LOSS = "[duckboard.selftest]\nmax_loss_percent = 99\n"
_OWN_FOLDERS = ("etc", "run", "opt", "var/lib", "var/tmp", "usr/local/bin")
_CONFINE = f"""
cp passwd root/etc/passwd
cp sudo root/usr/local/bin/sudo
for folder in {" ".join(_OWN_FOLDERS)}; do mount --bind "root/$folder" "/$folder"; done
"""
# It runs the real agent. Of robotd there is only a mark, /run/robotd.service.
_SYSTEMCTL = """#!/bin/sh
for unit; do :; done
[ "$1" = show ] && { [ -e "/run/$unit" ] && echo active || echo inactive; exit; }
echo "$1 $unit" >>/run/calls
case $1 in stop | restart)
    [ -s "/run/$unit" ] && kill "$(cat "/run/$unit")" || rm -f "/run/$unit"
    while [ -e "/run/$unit" ]; do sleep 0.1; done
esac
case $1 in start | restart)
    : >"/run/$unit"
    [ "$unit" = duckboard.service ] || exit 0
    cd /
    (/var/lib/robot/duckboard/current/bin/duckboard agent & echo $! >"/run/$unit"
        wait; rm "/run/$unit") </dev/null >>/run/journal 2>&1 &
    until [ -S /run/robotd.sock ]; do [ -e "/run/$unit" ] || exit 1; sleep 0.1; done
esac
"""


@contextlib.contextmanager
def stock_robot(port="/dev/null"):
    def prepare(home):
        root = stock_root(home / "root")
        for folder in (*_OWN_FOLDERS, "run/systemd/system"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        write_set(root / "opt/robot/policies/current")
        for name, text in {
            "etc/group": "root:x:0:\nrobot:x:0:\n",
            "etc/machine-id": "d0c0ffee\n",
            "etc/robot/robotd.toml": f'[bus]\nport = "{port}"\n'
            "[safety]\nbattery_empty_shutdown = false\n",
            "var/lib/robot/robotd.toml": ANY_SPEED + _ANY_LOSS,
            "run/robotd.service": "",
            "usr/local/bin/systemctl": _SYSTEMCTL,
            "usr/local/bin/systemd-run": "#!/bin/sh\n",
        }.items():
            (root / name).write_text(text)
            (root / name).chmod(0o755)
        return _CONFINE

    with remote_login(None, prepare) as login:
        root = login.home / "root"
        own = {"MINISIGN_CONFIG_DIR": login.folder / "keys", "XDG_CONFIG_HOME": login.folder}
        try:
            yield SimpleNamespace(
                root=root,
                state=root / STATE,
                folder=login.folder,
                socket=root / "run/robotd.sock",
                env=login.env | {name: str(path) for name, path in own.items()},
                calls=lambda: (root / "run/calls").read_text().splitlines(),
                is_tidy=lambda: not any((root / "var/tmp").iterdir()),
            )
        finally:
            if (pid := root / "run/duckboard.service").exists():
                os.kill(int(pid.read_text()), signal.SIGKILL)
                wait_for(lambda: not pid.exists())

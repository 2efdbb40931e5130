"""A robot behind a real sshd on loopback, which the user's ssh config calls `duck`."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

from tests.support.fleet import running_sshd
from tools.host.programs import require

HOST = "duck"
# Where the tests run as root, the login is another user, who may use the socket and no more.
LOGIN_ID = 54321 if os.getuid() == 0 else None


@contextlib.contextmanager
def remote_login(user=LOGIN_ID, prepare=lambda home: ""):
    """`env` makes `ssh` read this login's config. `folder` is a place that the login can see."""
    with tempfile.TemporaryDirectory(prefix="duck") as name:
        folder = Path(name)
        folder.chmod(0o755)
        home, programs = folder / "home", folder / "bin"
        home.mkdir()
        programs.mkdir()
        with running_sshd(home, with_python=True, user=user, confine=prepare(home)) as login:
            (folder / "ssh_config").write_text(
                f"Host *\nHostName 127.0.0.1\nPort {login['ansible_port']}\nUser duck\n"
                f"IdentityFile {home / 'login'}\nUserKnownHostsFile {home / 'known_hosts'}\n"
                "BatchMode yes\n"
            )
            # ssh finds the user's config through /etc/passwd, whatever HOME says.
            ssh = shutil.which(require("ssh", "openssh-client"))
            (programs / "ssh").write_text(f'#!/bin/sh\nexec {ssh} -F {folder}/ssh_config "$@"\n')
            (programs / "ssh").chmod(0o755)
            env = {"PATH": f"{programs}:{os.environ['PATH']}"}
            yield SimpleNamespace(folder=folder, home=home, env=env, config=folder / "ssh_config")


def admit_login(socket_path):
    """As the group `robot` does."""
    socket_path.parent.chmod(0o755)
    if LOGIN_ID:
        os.chown(socket_path, -1, LOGIN_ID)

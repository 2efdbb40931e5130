"""Robots that are folders, behind a real sshd on loopback, and Ansible to reach them."""

import contextlib
import json
import os
import platform
import re
import socket
import subprocess
import sys

from tests.support.commands import CHECKOUT
from tests.support.waiting import wait_for
from tools.host import debian
from tools.host.programs import require
from tools.host.wheels import install_pinned

PLAYBOOKS = CHECKOUT / "duckboard/playbooks"

# In namespaces of its own, sshd has its own users, an empty /run, and no Python that works. It is
# not root there, so it needs nothing set up on this machine.
_CONFINE = """
set -e
mount --bind passwd /etc/passwd
mount -t tmpfs run /run
for python in /usr/bin/python* /usr/local/bin/python*; do
    [ -n "$WITH_PYTHON" ] || [ ! -f "$python" ] || mount --bind /dev/null "$python"
done
eval "$MORE"
exec unshare --map-user=1000 --map-group=1000 "$@"
"""
# Takes sudo's words, asks for the password as the factory's does, and is root
# as far as a namespace goes.
_SUDO = """#!/bin/sh
while [ "$1" != root ]; do
    [ "$1" != -p ] || { printf %s "$2" >&2; read -r password; }
    shift
done
[ "$password" = quack ] || { echo "sudo: a password is required" >&2; exit 1; }
shift
exec unshare --map-root-user "$@"
"""


def ansible(program, *words, folder):
    packages = install_pinned("ansible")
    env = {
        "PATH": f"{packages / 'bin'}:{os.environ['PATH']}",
        "PYTHONPATH": str(packages),
        "PYTHONPYCACHEPREFIX": str(packages / "bytecode"),
        "HOME": str(folder),
        "LC_ALL": "C.UTF-8",
        "NO_COLOR": "1",
        # The path of a shared connection's socket has a limit, and its process outlives the run.
        "ANSIBLE_SSH_ARGS": "-F none",
    }
    command = [sys.executable, packages / "bin" / program, *words]
    done = subprocess.run(command, cwd=folder, env=env, input="", capture_output=True, text=True)
    done.stdout += done.stderr
    return done


def table_in(output):
    """The lines of the table that a playbook ends with."""
    found = re.search(r'(?s)"msg": (\[\s+"robot .*?\n    \])', output)
    assert found, output
    return json.loads(found[1])


@contextlib.contextmanager
def reserved_port():
    """Bound and not listening: it refuses connections, and nothing else is given it meanwhile."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextlib.contextmanager
def running_sshd(folder, *, with_python=False, user=None, confine=""):
    """Yields the inventory's variables for it. It is unpacked: installing it enables a service.

    With `user`, an id that is also its group's, a login has only that user's rights to our files.
    `confine` are further shell lines that mount its folders.
    """
    suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
    packages = debian.download(["openssh-server", "libwrap0"], debian.host_arch(), suite=suite)
    debian.extract(packages, folder / "sshd")
    for key in "host", "login":
        keygen = require("ssh-keygen", "openssh-client")
        subprocess.run([keygen, "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "passwd").write_text(f"root:x:0:0::/:/bin/sh\nduck:x:1000:1000::{folder}:/bin/sh\n")
    (folder / "known_hosts").write_text(f"* {(folder / 'host.pub').read_text()}")
    (folder / "sudo").write_text(_SUDO)
    (folder / "sudo").chmod(0o755)
    (libraries,) = (folder / "sshd/usr/lib").glob("*-linux-gnu")
    with reserved_port() as port, (folder / "log").open("w") as log:
        settings = {
            "ListenAddress": f"127.0.0.1:{port}",
            "HostKey": folder / "host",
            "AuthorizedKeysFile": folder / "login.pub",
            "PasswordAuthentication": "no",
            "StrictModes": "no",
            "PidFile": "none",
            "KexAlgorithms": "curve25519-sha256",
            "Subsystem": "sftp internal-sftp",
            "SetEnv": f"PATH={'/usr/local/bin:' if confine else ''}/usr/bin:/bin",
        }
        # From OpenSSH 9.8 on, sshd is several programs.
        for helper in (folder / "sshd/usr/lib/openssh").glob("sshd-*"):
            if helper.name in ("sshd-session", "sshd-auth"):
                settings[f"{helper.name.replace('-', '')}Path"] = helper
        (folder / "config").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))
        confined = ["unshare", "--map-root-user", "--mount", "sh", "-c", _CONFINE, "sh"]
        sshd = [folder / "sshd/usr/sbin/sshd", "-D", "-e", "-f", folder / "config"]
        env = {"PATH": os.defpath, "MORE": confine, "LD_LIBRARY_PATH": str(libraries)}
        options = {"cwd": folder, "env": {**env, "WITH_PYTHON": "1" * with_python}, "stderr": log}
        if user:
            options |= {"user": user, "group": user, "extra_groups": []}
            for path in folder, folder / "host":
                os.chown(path, user, user)
        with subprocess.Popen([*confined, *sshd], **options) as process:
            try:
                said = (folder / "log").read_text
                wait_for(lambda: "Server listening" in said() or process.poll() is not None)
                assert process.poll() is None, said()
                yield {
                    "ansible_host": "127.0.0.1",
                    "ansible_port": port,
                    "ansible_user": "duck",
                    "ansible_ssh_private_key_file": str(folder / "login"),
                    "ansible_ssh_common_args": f"-o UserKnownHostsFile={folder / 'known_hosts'}",
                    "ansible_become_password": "quack",
                    "ansible_become_exe": str(folder / "sudo"),
                }
            finally:
                process.terminate()

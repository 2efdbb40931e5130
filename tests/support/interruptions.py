"""Kills a command, or fills its disk, just before a chosen step. The product has no hook for it.

A step is any call that Python audits and that changes a file or starts a program.
"""

import contextlib
import ctypes
import itertools
import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

from duckboard.cli import releases  # noqa: F401  (imported once, not per child)
from duckboard.cli.main import main
from duckboard.release import installer, update  # noqa: F401  (the commands import these late)

_CHANGES = {"os.rename", "os.symlink", "os.link", "os.mkdir", "os.remove", "os.rmdir", "os.chmod"}
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000


def forked(function):
    """The exit code of `function` in a child, since an audit hook or a namespace is for good."""
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        try:
            function()
        except SystemExit as ending:
            os._exit(ending.code or 0)
        except BaseException:  # noqa: BLE001  (nothing may return into pytest)
            traceback.print_exc(file=sys.__stderr__)
            os._exit(70)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def mount_small_disk(folder, options):
    """A tmpfs that only this process and its children see. Call it inside `forked`."""
    user, group = os.geteuid(), os.getegid()
    assert ctypes.CDLL(None).unshare(_CLONE_NEWUSER | _CLONE_NEWNS) == 0, "no user namespaces"
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "small", folder], check=True)


def kill(_disk):
    os.kill(os.getpid(), signal.SIGKILL)


def fill(disk):
    """Take every block and every inode: a link needs only the latter."""
    filler = disk / "filler"
    filler.mkdir()
    with (filler / "blocks").open("wb") as file:
        space = os.statvfs(disk)
        os.posix_fallocate(file.fileno(), 0, space.f_bavail * space.f_frsize)
    with contextlib.suppress(OSError):
        for number in itertools.count():
            (filler / str(number)).touch()


def run_with(words, before_step):
    """Run `duckboard WORDS`, calling `before_step(number, description)`. Returns the exit code."""

    def command():
        numbers, inside = itertools.count(), []

        def hook(event, arguments):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if (writes or event in _CHANGES or event == "subprocess.Popen") and not inside:
                inside.append(True)
                before_step(next(numbers), f"{event} {arguments[0]} {arguments[1]}")
                inside.clear()

        sys.dont_write_bytecode = True
        sys.addaudithook(hook)
        main([str(word) for word in words])

    return forked(command)

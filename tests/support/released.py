"""A released commit's own bundle, built from git's history by its own tools."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.compatibility.promises import LATEST
from tests.support.commands import CHECKOUT
from tools.host.cache import CACHE, cached
from tools.host.programs import run


def released_bundle(arch, release=LATEST):
    def build(folder):
        with TemporaryDirectory() as scratch:
            sources = Path(scratch, "sources.tar")
            run("git", "archive", "--output", sources, release, cwd=CHECKOUT)
            run("tar", "-xf", sources, cwd=scratch)
            command = (sys.executable, "-m", "tools", "bundle", "--arch", arch, "--out", folder)
            run(*command, cwd=scratch, env={"DUCKBOARD_CACHE": str(CACHE)})

    return next(cached(f"released-{release}-{arch}", [release], build).glob("*.tar.gz"))

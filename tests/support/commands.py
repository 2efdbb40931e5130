"""Runs the real command lines, as a user would."""

import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
DUCKBOARD = (sys.executable, "-m", "duckboard")


def _run(command, env=None, **options):
    options.setdefault("input", "")
    done = subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def duckboard(*args, **options):
    return _run([*DUCKBOARD, *args], **options)


def tools(*args, **options):
    return _run([sys.executable, "-m", "tools", *args], cwd=CHECKOUT, **options)

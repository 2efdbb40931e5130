"""The bundle's share of this checkout."""

import re
import subprocess
from pathlib import Path

from tools.bundle.layout import PACKAGES
from tools.host.cache import CHECKOUT

_ONLY_FOR_A_LAPTOP = (
    *("duckboard/bake", "duckboard/cli/bake.py"),
    *("duckboard/playbooks", "duckboard/cli/playbooks.py"),
)
_INPUTS = (
    *("duckboard", "deploy", "tools/bundle", "requirements/bundle.txt"),
    *(f":!{name}" for name in _ONLY_FOR_A_LAPTOP),
)


def project_files(version: str) -> dict[str, bytes]:
    """Each file's content, by its path in the bundle. Read once, since an editor may be saving."""
    package, deploy = CHECKOUT / "duckboard", CHECKOUT / "deploy"
    places = {
        **{f"{PACKAGES}/{path.relative_to(CHECKOUT)}": path for path in package.rglob("*")},
        **{f"bin/{path.name}": path for path in deploy.glob("bin/*")},
        **{f"deploy/{path.name}": path for path in deploy.glob("*")},
        "install.sh": deploy / "install.sh",
    }
    files = {name: path.read_bytes() for name, path in sorted(places.items()) if _is_source(path)}
    init = f"{PACKAGES}/duckboard/__init__.py"
    files[init] = re.sub(rb'(?m)^(__version__ = )".*"', rb'\1"%b"' % version.encode(), files[init])
    return files


def write_project(tree: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(content)
        (tree / name).chmod(0o755 if content.startswith(b"#!") else 0o644)


def revision() -> str:
    """The last commit that changed what goes into a bundle, and whether that was edited since."""
    try:
        commit, edits = _git("log", "-1", "--format=%H"), _git("status", "--porcelain")
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return f"{commit[:12]}{'-dirty' if edits else ''}" if commit else "unknown"


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments, "--", *_INPUTS]
    return subprocess.check_output(command, cwd=CHECKOUT, stderr=subprocess.DEVNULL, text=True)


def _is_source(path: Path) -> bool:
    litter = path.name.startswith(".") or path.name.endswith("~") or "__pycache__" in path.parts
    left_out = any(path.is_relative_to(CHECKOUT / name) for name in _ONLY_FOR_A_LAPTOP)
    return path.is_file() and not (litter or left_out)

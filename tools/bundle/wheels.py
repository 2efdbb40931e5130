"""The bundle's share of PyPI: the wheels of `requirements/bundle.txt`."""

import hashlib
import sys
import zipfile
from pathlib import Path

from packaging.markers import Marker

from tools.bundle.layout import MACHINES, PACKAGES, PYTHON, Component, remove, write_licence
from tools.host.cache import CHECKOUT, cached
from tools.host.programs import progress, run

REQUIREMENTS = CHECKOUT / "requirements/bundle.txt"

_GLIBC_MINORS = range(17, 42)  # up to Debian 13's glibc 2.41
_LICENCE_NAMES = ("license", "copying", "notice", "thirdpartynotices")
_UNUSED = (
    *("**/*.pyi", "**/*.pxd", "**/tests", "*.dist-info/RECORD", "*.dist-info/licenses"),
    *("numpy/_core/include", "numpy/_core/lib", "numpy/_pyinstaller", "numpy/f2py"),
    *("numpy/_core/_*_tests.*", "numpy/_core/_simd.*", "numpy/random/_examples"),
    *("numpy/random/lib", "numpy/testing", "numpy/fft", "numpy/polynomial"),
    *(f"onnxruntime/{name}" for name in ("backend", "datasets", "quantization", "tools")),
    *("onnxruntime/transformers", "onnxruntime/ThirdPartyNotices.txt"),  # that is in licences/
    "onnxruntime/capi/libonnxruntime.so*",  # for C programs; the Python module has its own copy
    "pygments/formatters",
    "pygal/test",
    # MuJoCo's engine stays, with the plugins that an author's model may name. Nothing renders.
    *(f"mujoco/{name}" for name in ("doc", "include", "introspect", "sysid", "testdata", "usd")),
    *(f"mujoco/{name}" for name in ("cgl", "egl", "glfw", "osmesa", "rendering")),
    *("mujoco/[!_b]*.py", "mujoco/*_test.py"),  # which leaves batch.py, for the twin
    *(f"mujoco/{name}.*" for name in ("_render", "_rollout", "_simulate")),
)
# rich imports these. The other 250 lexers highlight languages that a robot never prints.
_USED_LEXERS = {"__init__.py", "_mapping.py", "python.py", "special.py"}


def add_wheels(tree: Path, arch: str) -> list[Component]:
    components = []
    for wheel in sorted(_download(arch).glob("*.whl")):
        name, version = wheel.name.split("-")[:2]
        with zipfile.ZipFile(wheel) as content:
            content.extractall(tree / PACKAGES)
            texts = [content.read(path) for path in sorted(content.namelist()) if _is_licence(path)]
        digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
        licence = write_licence(tree, name, texts)
        components.append(Component(name=name, version=version, sha256=digest, licence=licence))
    remove(tree / PACKAGES, _UNUSED)
    lexers = tree / PACKAGES / "pygments/lexers"
    remove(lexers, {path.name for path in lexers.iterdir()} - _USED_LEXERS)
    return components


def _is_licence(path: str) -> bool:
    named = Path(path).name.lower().startswith(_LICENCE_NAMES)
    return not path.endswith("/") and (
        ".dist-info/licenses/" in path or (named and path.count("/") == 1)
    )


def _download(arch: str) -> Path:
    machine = MACHINES[arch]
    pins = _pins_for(machine)

    def fetch(folder: Path) -> None:
        progress(f"downloading the wheels of requirements/bundle.txt ({arch})")
        (folder / "pins.txt").write_text(pins)
        platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in _GLIBC_MINORS[::-1])]
        run(
            *(sys.executable, "-m", "pip", "download", "--quiet", "--require-hashes", "--no-deps"),
            *("--only-binary", ":all:", "--python-version", PYTHON, "--dest", folder),
            *(f"--platform={platform}_{machine}" for platform in platforms),
            *("--requirement", folder / "pins.txt"),
        )

    return cached(f"bundle-wheels-{arch}", [pins], fetch)


def _pins_for(machine: str) -> str:
    """The lines that apply to the bundle's Python. pip would judge their markers by its own."""
    target = {
        "python_version": PYTHON,
        "python_full_version": f"{PYTHON}.0",
        "platform_machine": machine,
    }
    lines = []
    for line in REQUIREMENTS.read_text().replace("\\\n", "").splitlines():
        requirement, first_hash, hashes = line.partition("--hash")
        pin, _, marker = requirement.partition(";")
        if not marker or Marker(marker.strip()).evaluate(target):
            lines.append(f"{pin} {first_hash}{hashes}")
    return "\n".join(lines)

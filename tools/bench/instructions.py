"""Counts instructions on an emulated Cortex-A55. Unlike seconds, they repeat."""

import shutil
import sys
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from duckboard.bake.emulator import Emulator, NoEmulator
from duckboard.config.settings import SLOTS
from duckboard.interpreter import bundled_python
from duckboard.policy.practice import write_practice
from tools.bench.fit import require_whole_fit
from tools.bench.rows import Row
from tools.bench.walk import record_walk
from tools.bundle.build import unpacked_bundle
from tools.emulation.user_mode import qemu
from tools.host.cache import cached
from tools.host.programs import progress, require, run

# Debian's QEMU is static, and loads no plugin.
_PACKAGE, _VERSION = "qemu-execve-aarch64", "10.2.2"
_HERE = Path(__file__).parent
_BLOCKS, _BLOCK_TICKS = 5, 100  # a block holds two of the once-a-second polls
_MARKS = 4


def measure_instructions(folder: Path) -> list[Row]:
    """`folder` is what `write_robot` filled."""
    python = bundled_python(unpacked_bundle("arm64"))
    ticks = _BLOCKS * _BLOCK_TICKS
    counter = (_plugin_qemu(), "-plugin", _plugin())
    progress("counting instructions")
    script = (_HERE / "counted_ticks.py", folder, str(ticks))
    totals = run(*counter, *python, *script, env=Emulator(qemu()).environment).split()
    spans = [int(end) - int(start) for start, end in pairwise(totals)][: -(_MARKS - 1)]
    marking, bare, _, tick = (spans[place::_MARKS][-ticks:] for place in range(_MARKS))

    def block_means(counts: list[int]) -> list[float]:
        blocks = (counts[start : start + _BLOCK_TICKS] for start in range(0, ticks, _BLOCK_TICKS))
        return [fmean(block) - fmean(marking) for block in blocks]

    title = "Instructions for a walking tick, emulated Cortex-A55"
    return [Row("instructions", title, "", block_means(tick), block_means(bare), times=1.25)]


class _Counter:
    """Counts each process of a program that has `plugin` in its QEMU_PLUGIN."""

    def __init__(self, folder: Path) -> None:
        self._python = (str(_plugin_qemu()), *bundled_python(unpacked_bundle("arm64")))
        self._folder, self._total = folder, folder / "total"
        self.plugin = f"{_plugin()},total={self._total}"
        self.printed = ""

    def millions(self, *program: str | Path, **settings: str) -> list[float]:
        self._total.write_bytes(bytes(8))
        environment = Emulator(_plugin_qemu()).environment | settings
        self.printed = run(*self._python, *program, env=environment, cwd=self._folder)
        return [int.from_bytes(self._total.read_bytes(), sys.byteorder) / 1e6]


def measure_fit_instructions(folder: Path) -> list[Row]:
    counter, walk = _Counter(folder), record_walk(folder / "twin")
    progress("counting a fit")
    count = counter.millions("-m", "duckboard", "fit", walk, "--json", QEMU_PLUGIN=counter.plugin)
    require_whole_fit(counter.printed)
    title = "Instructions for a fit of 30 s, emulated Cortex-A55"
    return [Row("fit_instructions", title, "millions", count)]


def measure_waits(folder: Path, policy: Path | None) -> list[Row]:
    """Random weights would fall at once, so the trial's default is the practice gait."""
    counter, script = _Counter(folder), _HERE / "counted_waits.py"
    millions, plugin = counter.millions, counter.plugin
    progress("counting two starts")
    places = ("--config=robotd.toml", "--policy-dir=.", "--state-dir=.", "--socket=robot.sock")
    agent = (script, "start", "agent", "--body=fake", *places)
    first, start = (millions(*agent, QEMU_PLUGIN=plugin) for _ in range(2))
    slots = (f"{slot}.onnx" for slot in SLOTS)
    floor = millions(_HERE / "floors.py", "start", *slots, QEMU_PLUGIN=plugin)
    progress("counting the gate's trial")
    walk = folder / "walk.onnx" if policy else write_practice(folder / "practice.onnx")
    trial = millions(script, "trial", walk, plugin)
    title = "Instructions for {}, emulated Cortex-A55"
    return [
        Row(
            "known_start", title.format("a start on known files"), "millions", start, floor, times=2
        ),
        Row("cold_start", title.format("a start on unknown files"), "millions", first, floor),
        Row("gate_trial", title.format("the gate's trial"), "millions", trial, plus=3000),
    ]


def _plugin() -> Path:
    source = _HERE / "count_instructions.c"

    def compile_into(folder: Path) -> None:
        require("gcc", "build-essential")
        run("gcc", "-O2", "-shared", "-fPIC", source, "-o", folder / "count.so")

    return cached("instruction-counter", [source.read_bytes()], compile_into) / "count.so"


def _plugin_qemu() -> Path:
    if own := shutil.which(_PACKAGE):
        return Path(own)

    def install(folder: Path) -> None:
        if not shutil.which("micromamba"):
            raise NoEmulator(
                "counting instructions needs a QEMU that loads plugins",
                expected=f"conda-forge's {_PACKAGE} {_VERSION} on PATH, or micromamba to fetch it",
                found="neither",
                fix="install micromamba, or that package with any conda",
            )
        progress(f"installing {_PACKAGE} from conda-forge")
        channel = ("--override-channels", "--channel", "conda-forge")
        wanted = f"{_PACKAGE}={_VERSION}"
        run("micromamba", "create", "--yes", "--prefix", folder / "env", *channel, wanted)

    return cached("qemu-plugins", [_VERSION], install) / "env/bin" / _PACKAGE

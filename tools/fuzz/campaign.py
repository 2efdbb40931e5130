"""Fuzzes one parser in a process of its own, and reads what libFuzzer counted."""

import importlib
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from msgspec import Struct

from duckboard.programs import ProgramFailed
from tools.host.cache import CHECKOUT
from tools.host.wheels import install_pinned

_MEMORY_MIB = 1024  # all that the board has
_HANG_S = 120


class Result(Struct, frozen=True):
    parser: str
    executions: int
    cpu_s: float
    edges: int
    finding: Path | None
    log: Path


def fuzz(parser: str, folder: Path, seconds: int, seed: int, runs: int | None = None) -> Result:
    """`folder` keeps the corpus, which the next run starts from, the log and any finding."""
    target = importlib.import_module(f"tools.fuzz.targets.{parser}")
    corpus, words, log = folder / "corpus", folder / "words.txt", folder / "log.txt"
    corpus.mkdir(parents=True, exist_ok=True)
    for index, content in enumerate(target.seeds()):
        (corpus / f"seed-{index}").write_bytes(content)
    words.write_text("".join(map(_dictionary_line, target.WORDS)))
    options = {
        "max_total_time": seconds,
        "runs": runs or -1,
        "seed": seed,
        "max_len": target.MAX_BYTES,
        "dict": words,
        "timeout": _HANG_S,
        "report_slow_units": _HANG_S,
        "rss_limit_mb": _MEMORY_MIB,
        "artifact_prefix": f"{folder}/",
        "print_final_stats": 1,
    }
    command = [sys.executable, "-m", "tools.fuzz.engine", parser, str(corpus)]
    command += [f"-{name}={value}" for name, value in options.items()]
    search_path = filter(None, [str(install_pinned("fuzz")), os.environ.get("PYTHONPATH")])
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(search_path), "PYTHONHASHSEED": "0"}
    before = _children_cpu_s()
    # In memory, since each input is written out; and ours to remove, since libFuzzer exits hard.
    with log.open("wb") as output, tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        status = subprocess.call(
            command, cwd=CHECKOUT, env={**env, "TMPDIR": scratch}, stdout=output, stderr=output
        )
    said = log.read_text(errors="replace")
    finding = re.search(r"Test unit written to (.+)", said)
    executions = re.search(r"stat::number_of_executed_units: (\d+)", said)
    if not executions or (status and not finding):
        raise ProgramFailed(
            f"the fuzzer ended with status {status}",
            expected="a finding, or a clean end",
            found=" | ".join(said.splitlines()[-5:]),
            fix="read its log",
            path=log,
        )
    edges = max(map(int, re.findall(r" cov: (\d+)", said)), default=0)
    cpu_s = round(_children_cpu_s() - before, 1)
    culprit = Path(finding[1]) if finding else None
    return Result(parser, int(executions[1]), cpu_s, edges, culprit, log)


def _dictionary_line(word: str | bytes) -> str:
    content = word.encode() if isinstance(word, str) else word
    return '"' + "".join(f"\\x{byte:02x}" for byte in content) + '"\n'


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime

"""A leak check, not a budget: it compares a fresh process with itself."""

import subprocess
import sys

import pytest

from duckboard.policy.synthetic import write_synthetic

SWAPS = """
import sys
from pathlib import Path
import psutil
from duckboard.policy.examination import Examination, examine
from duckboard.policy.network import open_network

verdict = examine(Examination(Path(sys.argv[1])))
network = open_network(verdict)
for swaps in (10, 60):
    for _ in range(swaps):
        old, network = network, open_network(verdict)
        old.close()
    print(psutil.Process().memory_info().rss)
"""


@pytest.mark.slow
def test_memory_is_flat_over_many_swaps(model):
    write_synthetic(model, hidden=(512, 256, 128))
    before, after = map(int, subprocess.check_output([sys.executable, "-c", SWAPS, model]).split())
    assert after - before < 3 * model.stat().st_size

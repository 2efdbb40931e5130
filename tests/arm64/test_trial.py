"""The ARM64 bundle's MuJoCo and onnxruntime reach the verdicts that this machine's do."""

import json
import subprocess
import sys

from tests.support.commands import CHECKOUT
from tests.support.wrong_exports import nine_wrong_exports
from tools.bundle.build import unpacked_bundle
from tools.emulation.user_mode import emulated_python, emulator_command
from tools.host.programs import run

# The gate's trial, which is the one that runs on a board.
JUDGE = """
import pathlib, sys
sys.path.append(sys.argv[1])
from duckboard.trial.short import ShortTrial
from tests.support.trials import lineup, unheard
for file in sys.argv[2:]:
    print(ShortTrial(lineup(pathlib.Path(file))).run(unheard).verdict.value)
"""


def test_a_cortex_a55_passes_a_good_file_and_fails_wrong_ones(shared, tmp_path):
    bundle, wrong = unpacked_bundle("arm64"), nine_wrong_exports(shared, tmp_path)
    files = shared / "trained/walk.onnx", shared / "today/walk.onnx", wrong["knees_reversed"]
    judge = ("-c", JUDGE, CHECKOUT, *files)
    # The whole command is quick with a file that falls at once.
    command = [*emulator_command(bundle), "trial", wrong["gravity_reversed"], "--timeout=600"]

    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as trial:
        emulated = run(*emulated_python(bundle), *judge)
        (card,) = json.load(trial.stdout)["policies"]

    assert emulated.split() == ["passed", "failed", "failed"]
    assert emulated == run(sys.executable, *judge)
    assert (trial.returncode, card["verdict"], card["error"]) == (1, "failed", None)
    assert card["scores"]["falls"] > 0

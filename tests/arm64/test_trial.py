"""The ARM64 bundle's MuJoCo and onnxruntime reach the verdicts that this machine's do."""

import json
import subprocess
import sys

from tests.support.commands import CHECKOUT
from tools.bundle.build import unpacked_bundle
from tools.emulation.user_mode import emulated_python, emulator_command
from tools.host.programs import run

# A verdict rests on the calm scenarios alone. The rest of a trial would take minutes here.
JUDGE = """
import pathlib, sys
sys.path.append(sys.argv[1])
from tests.support.trials import calm_card, lineup
for file in sys.argv[2:]:
    card = calm_card(lineup(pathlib.Path(file)))
    print(card.verdict.value, *(reason.code for reason in card.reasons))
"""


def test_a_cortex_a55_passes_one_good_file_and_fails_two_wrong_ones(shared, tmp_path):
    run(sys.executable, shared / "today/misexport.py", tmp_path)
    bundle, falling = unpacked_bundle("arm64"), tmp_path / "gravity_reversed.onnx"
    judge = ("-c", JUDGE, CHECKOUT, shared / "today/walk.onnx", tmp_path / "knees_reversed.onnx")
    # The whole command is quick with a file that falls at once.
    command = [*emulator_command(bundle), "trial", falling, "--timeout", "600", "--json"]

    with subprocess.Popen(command, stdout=subprocess.PIPE) as trial:
        emulated = run(*emulated_python(bundle), *judge)
        (card,) = json.load(trial.stdout)["policies"]

    assert [line.split()[0] for line in emulated.splitlines()] == ["passed", "failed"]
    assert emulated == run(sys.executable, *judge)
    assert (trial.returncode, card["verdict"], card["error"]) == (1, "failed", None)
    assert card["scores"]["falls"] > 0

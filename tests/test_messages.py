"""What the commands print for people: help, refusals, and what is known of a policy."""

import json
import os
import re
import sys

import pytest
from click.testing import CliRunner
from msgspec import structs

from duckboard.cli.main import main
from duckboard.cli.output import echo_fault
from duckboard.cli.views import diagnosis
from duckboard.doctor.findings import finding
from duckboard.errors import Fault
from duckboard.model.file import read_model
from duckboard.model.provenance import Provenance, from_manifest, from_metadata
from duckboard.text import folded, short_store_paths
from tests.support import models
from tests.support.agent import running_agent
from tests.support.waiting import wait_for

DIGEST = "0123456789ab" + "c" * 52
REASON = (
    "stand: the walk network (wrong.onnx) ran away, and was stopped: it asked for a pose 142 rad "
    "from home (limit 8), after 0.1 s (in 2 of 2 runs). Likely cause: the gyro is in degrees"
)
FELL = Fault(
    f"walk still runs /var/lib/robot/duckboard/store/{DIGEST}/old.onnx; it failed: {REASON}",
    expected="a policy that keeps the twin upright",
    found=REASON,
    fix="export it again with that input divided by 57.3, and `duckboard load walk wrong.onnx` it",
)


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with running_agent(tmp_path_factory.mktemp("agent")) as running:
        yield lambda *words: run(*words, "--socket", running.socket)


def test_help_gives_each_command_once_under_its_user_with_its_whole_summary():
    text = run("--help").output
    sections = dict(re.findall(r"(?m)^(\S.*):\n((?:  .*\n)+)", text))
    users = {name: title for title, rows in sections.items() for name in commands_in(rows)}
    assert sorted(commands_in("".join(sections.values()))) == main.list_commands(None)
    assert users["trial"] == "For a policy's author"
    assert users["drive"] == "For a robot's owner"
    assert users["selftest"] == "For a technician"
    assert "..." not in "".join(sections.values())


def commands_in(rows):
    return re.findall(r"(?m)^  (\w+)  ", rows)


def test_a_refusal_gives_its_cause_once_and_no_path_in_the_store(capsys):
    echo_fault(FELL)
    said = capsys.readouterr().out
    assert said.count("ran away") == said.count("in degrees") == 1
    assert "old.onnx (0123456789ab); it failed\n" in said
    assert max(map(len, said.splitlines())) <= 100


@pytest.mark.parametrize("columns", [60, 80])
def test_a_refusal_fits_its_terminal_and_keeps_commands_whole(columns, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setitem(os.environ, "COLUMNS", str(columns))
    echo_fault(FELL)
    said = capsys.readouterr().out
    assert max(map(len, said.splitlines())) <= columns
    assert "`duckboard load walk wrong.onnx`" in said
    assert REASON in " ".join(said.split())


def test_folding_loses_no_word_however_long():
    text = f"a {'b' * 90}; c `d e` f"
    lines = folded("x: ", text, 40, within_clauses=True)
    assert " ".join(" ".join(lines).split()) == f"x: {text}"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"/s/store/{DIGEST}/my walk.onnx: gone", "my walk.onnx (0123456789ab): gone"),
        (f"runs /s/store/{DIGEST}/{'f' * 12}/a.onnx; so", "runs a.onnx (0123456789ab); so"),
        (f"/s/store/{DIGEST}/manifest.json: bad", "manifest.json (0123456789ab): bad"),
        ("/home/store/best/a.onnx", "/home/store/best/a.onnx"),
    ],
)
def test_only_paths_into_the_store_are_shortened(text, shown):
    assert short_store_paths(text) == shown


def test_a_refusal_with_no_details_is_not_repeated_as_its_own_finding(agent):
    done = agent("do", "roulade")
    assert (done.exit_code, done.stderr.count("not enabled")) == (1, 1)
    assert "not enabled" in json.loads(agent("do", "roulade", "--json").stdout)["error"]["found"]


def test_status_gives_a_failed_loads_cause_once(agent, tmp_path):
    nans = models.linear(tmp_path / "nan.onnx", models.constant("w", models.WEIGHTS * float("nan")))
    refused = agent("load", "kick_right", nans)
    wait_for(lambda: agent("status").exit_code)  # the slot shows its error from the next tick on
    for done in refused, agent("status"):
        assert (done.exit_code, done.output.count("non-finite actions")) == (1, 1)
        assert "/store/" not in done.output
    assert agent("reset", "kick_right").exit_code == 0


def test_doctor_gives_a_cause_once_though_its_consequence_quotes_it():
    cause = "walk: a.onnx: it ran away on the twin"
    told = {"expected": "a walk", "fix": "mend it"}
    effect = finding("daemon.degraded", f"it is degraded: {cause}", found=cause, **told)
    first = finding("policy.missing", cause, found="it ran away on the twin", **told)
    first = structs.replace(first, consequences=(effect,))
    said = "\n".join(diagnosis._finding(first, 200, verbose=False))
    assert (said.count("ran away"), "it is degraded [daemon.degraded]" in said) == (1, True)


def test_check_gives_a_slots_fault_once(tmp_path):
    (tmp_path / "robotd.toml").touch()
    (tmp_path / "velstand.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    said = run("check", "--config", tmp_path / "robotd.toml", "--policy-dir", tmp_path).output
    assert said.count("velstand.onnx: ") == 1


def test_a_loaded_policy_is_shown_by_its_name_digest_run_and_checkpoint(agent, tmp_path):
    file = models.linear(tmp_path / "mine.onnx", metadata={"run_path": "None"})
    training = {"run": "me/duck/abc", "checkpoint": 3000}
    (tmp_path / "manifest.json").write_text(json.dumps({"training": training}))
    digest = read_model(file).digest
    for done in agent("load", "roulade", file), agent("status"):
        assert f"roulade      mine.onnx  (local, override, {digest[:12]})" in done.output
        assert digest not in done.output
    assert "run me/duck/abc, checkpoint 3000" in agent("history", "roulade").output
    entry, default = json.loads(agent("history", "roulade", "--json").stdout)["history"]
    assert (entry["run"], entry["checkpoint"], default["run"]) == ("me/duck/abc", "3000", None)
    assert digest in entry["path"]


def test_history_calls_a_slot_that_is_off_off(agent):
    assert agent("load", "kick_left", "none").exit_code == 0
    states = re.findall(r"(?m)^  (\w+) +\d", agent("history", "kick_left").output)
    assert states == ["off", "replaced"]


def test_check_shows_the_run_and_with_run_the_speed(tmp_path):
    file = models.linear(tmp_path / "a.onnx", metadata={"run_path": "logs/fast/model_500.pt"})
    said = run("check", "--run", file).output
    assert "from:     run fast, checkpoint 500" in said
    assert re.search(r"speed:    \d+\.\d{3} ms a step on this machine", said)
    (unrun,) = json.loads(run("check", "--json", file).stdout)["files"]
    assert (unrun["run"], unrun["checkpoint"], unrun["step_ms"]) == ("fast", "500", None)


@pytest.mark.parametrize(
    ("metadata", "training", "told"),
    [
        ({"run_path": "None"}, {}, Provenance()),
        ({"run_path": "local"}, {"run": ["a"], "checkpoint": True}, Provenance()),
        ({"run_path": "a\x1b[2J"}, {}, Provenance()),
        ({"run_path": "me/duck/abc", "checkpoint": "None"}, {}, Provenance("me/duck/abc")),
        ({"run_path": r"C:\logs\fast\model_7.pt"}, {}, Provenance("fast", "7")),
        ({"run_path": "model_7.pt"}, {"run": "a"}, Provenance("a", "7")),
        ({"run_path": "a"}, {"run": "a", "checkpoint": 0}, Provenance("a", "0")),
        ({"run_path": "a"}, {"run": "b", "checkpoint": 9}, Provenance("a")),
    ],
)
def test_the_run_and_checkpoint_are_read_as_exporters_write_them(metadata, training, told):
    assert from_metadata(metadata).completed_by(from_manifest(training)) == told

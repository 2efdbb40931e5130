"""A robot on the release installs this checkout's bundle, and rolls back again."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from duckboard import __version__
from duckboard.paths import Root
from duckboard.release.machine import Machine
from duckboard.release.sitting import prepare_for_restart
from tests.compatibility.promises import PINNED
from tests.support.agent import running_agent
from tests.support.released import released_bundle
from tests.support.releases import ARCH, STATE, Signer, stock_root, tree
from tools.bundle.build import cached_bundle
from tools.bundle.unpack import unpack
from tools.host.programs import run

RELEASED = "0.1.0"
# What the release's updater asks when it watches a new agent.
JUDGE = """
import json, sys
from duckboard.release.health import Snapshot, regression
print(regression(*(Snapshot(*each) for each in json.load(sys.stdin)), may_drop=False))
"""


def answer(*words):
    done = subprocess.run([*words, "--json"], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


class Card:
    def __init__(self, root):
        self.root, self.state = root, root / STATE
        self.command = self.state / "current/bin/duckboard"

    def duckboard(self, *words):
        return answer(self.command, *words, "--root", self.root)

    def agent(self):
        """On the card's own state folder and policy set."""
        folder = self.root.parent / "agent"
        if not folder.exists():
            folder.mkdir()
            (folder / "state").symlink_to(self.state)
            (folder / "set").symlink_to(self.state / "policies/current")
            return running_agent(folder, command=[self.command])
        return running_agent(folder, None, command=[self.command])


@pytest.fixture(scope="module")
def signer(tmp_path_factory):
    return Signer(tmp_path_factory.mktemp("keys"))


@pytest.fixture
def card(signer, tmp_path):
    """The files that the release stored, with its real bundle in charge."""
    card = Card(stock_root(tmp_path / "root"))
    stand_ins = shutil.ignore_patterns("releases")
    shutil.copytree(PINNED / "robot", card.root, True, stand_ins, dirs_exist_ok=True)
    for link in ("current", "previous"):
        (card.state / link).unlink()
    script = unpack(released_bundle(ARCH)) / "install.sh"
    installed = answer("sh", script, "--root", card.root, "--trust", signer.public, "--take-over")
    assert installed["version"] == RELEASED
    yield card
    shutil.rmtree(card.root)


def idle_answers(agent):
    agent.wait_for(lambda: agent.call("robot.health")["healthy"])
    return [agent.call("robot.health"), agent.call("robot.policies")]


def test_the_release_installs_this_bundle_which_rolls_back_to_it(card, signer, tmp_path):
    archive = signer.sign(Path(shutil.copy(cached_bundle(ARCH), tmp_path)))
    stored = {name: tree(card.state / name) for name in ("store", "recordings", "policies")}
    slots = [slot["digest"] for slot in card.duckboard("check", "--run")["slots"]]
    with card.agent() as agent:
        before = idle_answers(agent)
        agent.enable()
        prepare_for_restart(Machine(Root(card.root), socket=agent.socket))
        assert agent.call("robot.policies")["sitting"], "the release's agent sits for us too"

    update = card.duckboard("release", "install", archive)

    assert (update["outcome"], update["version"]) == ("installed", __version__), update
    (model,) = card.state.glob("store/*/lstm.onnx")
    with card.agent() as agent:
        assert agent.call("hello", api_version=41)["daemon_version"] == __version__
        watched = json.dumps([before, idle_answers(agent)])
        assert run(card.state / "previous/bin/python", "-c", JUDGE, stdin=watched) == "None\n"
        assert answer(card.command, "load", "walk", model, "--socket", agent.socket)["ok"]
        agent.enable()
        agent.call("duckboard.record")
        assert agent.stop() == 0

    base = card.root / "etc/robot/robotd.toml"
    base.write_text("[bus]\nimpact_guard = false\n")
    assert card.duckboard("release", "rollback")["error"]["code"] == "release.cannot_start"
    base.write_text("")

    rollback = card.duckboard("release", "rollback")

    assert (rollback["outcome"], rollback["version"]) == ("restored", RELEASED), rollback
    assert run(card.command, "--version") == f"duckboard {RELEASED}\n"
    for name, files in stored.items():
        assert files.items() <= tree(card.state / name).items()
    assert [slot["digest"] for slot in card.duckboard("check", "--run")["slots"]] == slots
    history = [
        (each["name"], each["event"]) for each in card.duckboard("release", "list")["history"]
    ]
    assert history[-3:] == [(__version__, "kept"), (RELEASED, "trial"), (RELEASED, "kept")]
    _, released, ours = sorted(card.state.glob("recordings/*.npz"))[:3]
    for recording in (released, ours):
        assert answer(card.command, "rehearse", model, recording)["recording"]["reproduced"]
    with card.agent() as agent:
        assert idle_answers(agent)[1]["slots"][0]["path"].endswith("/lstm.onnx")

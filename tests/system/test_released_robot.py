"""A robot on each release installs this checkout's bundle. One on the latest can roll back."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from duckboard import __version__
from duckboard.paths import Root
from duckboard.release.machine import Machine
from duckboard.release.sitting import prepare_for_restart
from tests.compatibility.promises import FIRST, LATEST, pinned_robot
from tests.support.agent import ANY_SPEED, running_agent
from tests.support.released import released_bundle
from tests.support.releases import ARCH, STATE, Signer, stock_root, tree
from tools.bundle.build import cached_bundle
from tools.bundle.unpack import unpack
from tools.host.programs import run

# What each release's updater asks when it watches a new agent.
JUDGE = """
import json, sys
from duckboard.release.health import Snapshot, regression
def read(answers):
    return Snapshot.read(answers) if hasattr(Snapshot, "read") else Snapshot(**answers)
print(regression(*map(read, json.load(sys.stdin)), may_drop=False))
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
            (folder / "robotd.toml").write_text(ANY_SPEED)
        return running_agent(folder, None, command=[self.command])


@pytest.fixture(scope="module")
def signer(tmp_path_factory):
    return Signer(tmp_path_factory.mktemp("keys"))


@pytest.fixture
def card(release, signer, tmp_path):
    """The files that the release stored, with its real bundle in charge."""
    card = Card(stock_root(tmp_path / "root"))
    stand_ins = shutil.ignore_patterns("releases")
    shutil.copytree(pinned_robot(release), card.root, True, stand_ins, dirs_exist_ok=True)
    for link in ("current", "previous"):
        (card.state / link).unlink()
    script = unpack(released_bundle(ARCH, release)) / "install.sh"
    installed = answer("sh", script, "--root", card.root, "--trust", signer.public, "--take-over")
    assert installed["version"] == {FIRST: "0.1.0", LATEST: "0.2.0"}[release]
    yield card
    shutil.rmtree(card.root)


def idle_answers(agent):
    agent.wait_for(lambda: agent.call("robot.health")["healthy"])
    return {"health": agent.call("robot.health"), "policies": agent.call("robot.policies")}


def digests(card):
    return [slot["digest"] for slot in card.duckboard("check", "--run")["slots"]]


def install_this_bundle(card, signer):
    archive = signer.sign(Path(shutil.copy(cached_bundle(ARCH), card.root.parent)))
    slots, old = digests(card), card.command.resolve()
    with card.agent() as agent:
        before = idle_answers(agent)
        agent.enable()
        prepare_for_restart(Machine(Root(card.root), socket=agent.socket))
        assert agent.call("robot.policies")["sitting"], "the release's agent sits for us too"

    update = card.duckboard("release", "install", archive)

    assert (update["outcome"], update["version"]) == ("installed", __version__), update
    assert (card.command.resolve() != old, digests(card)) == (True, slots)
    with card.agent() as agent:
        watched = json.dumps([before, idle_answers(agent)])
        assert run(card.state / "previous/bin/python", "-c", JUDGE, stdin=watched) == "None\n"


@pytest.mark.parametrize("release", [FIRST])
def test_the_first_release_installs_this_bundle_which_does_not_go_back(card, signer):
    install_this_bundle(card, signer)
    assert card.duckboard("release", "rollback")["error"]["code"] == "release.cannot_start"


@pytest.mark.parametrize("release", [LATEST])
def test_the_latest_release_installs_this_bundle_which_rolls_back_to_it(card, signer):
    released = card.command.resolve()
    stored = {name: tree(card.state / name) for name in ("store", "recordings", "policies")}
    slots = digests(card)
    install_this_bundle(card, signer)
    (model,) = card.state.glob("store/*/lstm.onnx")
    with card.agent() as agent:
        load = ("load", "walk", model, "--action-scale", "0.3", "--socket", agent.socket)
        assert answer(card.command, *load)["ok"]
        agent.enable()
        ours = agent.call("duckboard.record")["path"]
        assert agent.stop() == 0
    assert card.duckboard("vetbook", "--note", "updated")["ok"]

    rollback = card.duckboard("release", "rollback")

    assert (rollback["outcome"], card.command.resolve()) == ("restored", released), rollback
    for name, files in stored.items():
        assert files.items() <= tree(card.state / name).items()
    assert digests(card) == slots
    events = [each["event"] for each in card.duckboard("release", "list")["history"]]
    assert events[-4:] == ["trial", "kept", "trial", "kept"]
    assert card.duckboard("vetbook")["vetbook"]["events"][-1]["text"] == "updated"
    for recording in (next(card.state.glob("recordings/000002-*")), ours):
        assert answer(card.command, "rehearse", model, recording)["recording"]["reproduced"]
    with card.agent() as agent:
        walk = idle_answers(agent)["policies"]["slots"][0]
        assert (Path(walk["path"]).name, walk["tuning"]) == ("lstm.onnx", {"action_scale": 0.3})
    assert not list(card.root.rglob("*.damaged-*"))

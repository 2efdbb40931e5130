"""Real ansible-playbook over real sshd, to five robots that have no Python but the bundle's."""

import json
import re
import shutil
import tarfile

import pytest

from duckboard import __version__, paths
from duckboard.policy.synthetic import write_synthetic
from duckboard.release.contents import Kind, file_digest
from duckboard.release.installer import lay_release
from duckboard.release.keys import read_key, trusted_keys
from duckboard.release.version_store import VersionStore
from tests.support.agent import running_agent
from tests.support.commands import duckboard
from tests.support.fleet import PLAYBOOKS, ansible, reserved_port, running_sshd, table_in
from tests.support.policy_sets import write_set
from tests.support.releases import (
    ARCH,
    Signer,
    archive_of,
    derived_bundle,
    stand_in_bundle,
    stock_root,
)
from tests.support.waiting import wait_for
from tools.bundle.build import cached_bundle
from tools.bundle.layout import PACKAGES
from tools.bundle.unpack import unpack

pytestmark = pytest.mark.release

NAMES = [f"duck{number}" for number in range(1, 6)]
END_THIS_SSH_SESSION = """
pid=$$
until grep -q ^sshd /proc/$pid/comm; do pid=$(sed -n 's/^PPid:\\s*//p' /proc/$pid/status); done
kill "$pid"
"""
# Stands in for a robot's command, and notes whether it has consent.
NOTING_COMMAND = """#!/bin/sh
case "$*" in
    *--help) echo "Options: HELP" ;;
    status*) cat "${0%/*}/status" ;;
    *) echo "$DUCKBOARD_YES" > "${0%/*}/told"; echo '{"changed": true}' ;;
esac
"""


class Fleet:
    def __init__(self, folder, login):
        self.folder, self.login = folder, login
        self.signer = Signer(folder / "keys")
        self.staging = folder / "sta ging"
        self.staging.mkdir()
        self.roots = {name: stock_root(folder / f"{name}'s card") for name in NAMES}
        for root in self.roots.values():
            write_set(root / paths.STOCK_POLICY_DIR.relative_to("/"))
            (root / "usr/lib").mkdir(parents=True, exist_ok=True)
            (root / "usr/lib/libonnxruntime.version").write_text("1.28.0\n")

    def play(self, playbook, *words, off=(), **variables):
        hosts = {name: {"duckboard_root": str(root)} for name, root in self.roots.items()}
        shared = {
            **self.login,
            "duckboard_staging": str(self.staging),
            "duckboard_trusted_keys": ["keys/minisign.pub"],
        }
        extra = json.dumps({f"duckboard_{k}": v for k, v in variables.items()}, default=str)
        with reserved_port() as refusing:
            for name in off:
                hosts[name]["ansible_port"] = refusing
            inventory = self.folder / "inventory.json"
            inventory.write_text(json.dumps({"ducks": {"hosts": hosts, "vars": shared}}))
            words = ("-i", inventory, PLAYBOOKS / playbook, "-e", extra, *words)
            done = ansible("ansible-playbook", *words, folder=self.folder)
        print(done.stdout)
        wait_for(lambda: not list(self.staging.iterdir()))
        return done

    def update(self, *words, **variables):
        done = self.play("update.yml", *words, **variables)
        rows = [re.split(r"  +", line, maxsplit=2) for line in table_in(done.stdout)[1:]]
        done.outcomes = [row[1] for row in rows]
        done.details = [" ".join(row[2:]) for row in rows]
        assert bool(done.returncode) == bool({"FAILED", "unreachable"} & set(done.outcomes))
        return done

    def release(self, bundle, version, files=None):
        folder = derived_bundle(unpack(bundle), self.folder, version, files)
        archive = self.signer.sign(archive_of(folder))
        shutil.rmtree(folder)
        return archive

    def versions(self, kind=Kind.RELEASE):
        return [VersionStore.of(kind, paths.Root(root)).current for root in self.roots.values()]

    def stamps(self):
        """Changes when any file of a robot is written, even with the same content."""
        return [
            {path: path.lstat().st_ctime_ns for path in (root, *root.rglob("*"))}
            for root in self.roots.values()
        ]


@pytest.fixture(scope="module")
def login(tmp_path_factory):
    with running_sshd(tmp_path_factory.mktemp("sshd")) as variables:
        yield variables


@pytest.fixture(scope="module")
def bundle():
    return cached_bundle(ARCH)


@pytest.fixture
def fresh(tmp_path, login):
    return Fleet(tmp_path, login)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, login, bundle):
    """Installed by the playbook. Its tests go on from each other's robots."""
    fleet = Fleet(tmp_path_factory.mktemp("fleet"), login)
    fleet.signer.sign(shutil.copy(bundle, fleet.folder))
    fleet.first_run = fleet.update(bundle=bundle.name)
    yield fleet
    shutil.rmtree(fleet.folder)


def test_the_robots_have_no_python(fleet):
    words = ("-i", "inventory.json", "duck1", "-m", "raw", "-a", "python3 -V || python -V")
    done = ansible("ansible", *words, "-e", "ansible_ssh_use_tty=false", folder=fleet.folder)
    assert re.search(r"rc=12[67]", done.stdout), done.stdout


def test_a_first_install_reaches_every_robot(fleet):
    assert fleet.first_run.outcomes == ["changed"] * 5
    assert fleet.first_run.details == [f"release {__version__}, trusted a key"] * 5
    assert all(fleet.versions())


def test_a_bad_release_stops_at_the_canary_even_if_the_first_robot_is_off(fleet, bundle):
    (runtime,) = unpack(bundle).glob(f"{PACKAGES}/onnxruntime/capi/*pybind11_state*.so")
    bad = fleet.release(bundle, "8.0.0", {str(runtime.relative_to(unpack(bundle))): "built wrong"})
    versions, stamps = fleet.versions(), fleet.stamps()
    done = fleet.update(bundle=bad, batch=5)
    assert done.outcomes == ["FAILED", *["not tried"] * 4]
    assert "release 8.0.0 fails on this robot" in done.details[0]
    assert fleet.stamps()[1:] == stamps[1:]

    done = fleet.update(bundle=bad, batch=5, off=["duck1"])
    assert done.outcomes == ["unreachable", "FAILED", *["not tried"] * 3]
    assert fleet.versions() == versions
    assert fleet.stamps()[2:] == stamps[2:]


@pytest.fixture(scope="module")
def rollout(fleet, bundle):
    """An update while two robots are switched off, one of them the would-be canary."""
    good = fleet.release(bundle, "7.0.0")
    done = fleet.update(bundle=good, batch=5, off=["duck1", "duck4"])
    done.archive, done.versions = good, fleet.versions()
    return done


def test_robots_that_are_off_do_not_stop_the_rest_and_fail_the_run(rollout):
    assert rollout.returncode == 2
    assert rollout.outcomes == ["unreachable", "changed", "changed", "unreachable", "changed"]
    assert "Connection refused" in rollout.details[0]
    assert rollout.versions == [__version__, "7.0.0", "7.0.0", __version__, "7.0.0"]


def test_the_survey_shows_who_differs(fleet, rollout):
    mine = write_synthetic(fleet.roots["duck2"] / "mine.onnx", seed=9, marked=False)
    configs = [fleet.roots[name] / "var/lib/robot/robotd.toml" for name in ("duck2", "duck3")]
    configs[0].write_text('[policy]\nwalk = "/mine.onnx"\n')
    configs[1].write_text('[policy]\nstand = "/gone.onnx"\n')
    stamps = fleet.stamps()
    done = fleet.play("survey.yml", off=["duck1"], survey_dir="survey")
    assert fleet.stamps() == stamps
    for config in configs:
        config.write_text("")

    assert done.returncode == 0
    table = table_in(done.stdout)
    header, *rows = [re.split(r"  +", line) for line in table[:6]]
    assert rows[0] == ["duck1", "unreachable"]
    marked = [[h for h, cell in zip(header, row, strict=True) if "*" in cell] for row in rows[1:]]
    assert marked == [["policies"], ["findings"], ["release"], []]
    assert any(line.startswith(f"duck2: walk is {file_digest(mine)[:12]}, most") for line in table)
    assert any(line.startswith("duck3: ") and "gone.onnx" in line for line in table)
    assert (fleet.folder / "survey/survey.txt").read_text().splitlines() == table
    reports = json.loads((fleet.folder / "survey/survey.json").read_text())
    assert reports["duck4"]["release"] == __version__


def test_reports_are_collected_from_each_robot_that_answers(fleet, rollout):
    done = fleet.play("collect.yml", "--limit", "duck1,duck2", off=["duck1"])

    assert done.returncode == 0
    assert [line.split()[1] for line in table_in(done.stdout)[1:]] == ["unreachable", "collected"]
    (report,) = (fleet.folder / "reports").iterdir()
    assert report.name == "duck2.tar.gz"
    with tarfile.open(report) as archive:
        assert any(name.endswith("report.html") for name in archive.getnames())


def test_a_live_robot_is_surveyed_and_stopped_and_a_silent_one_fails(fleet, rollout, tmp_path):
    with running_agent(tmp_path) as agent:
        agent.enable()
        health = agent.wait_for(lambda: "motors" in (now := agent.call("robot.health")) and now)
        survey = fleet.play("survey.yml", "--limit", "duck2", socket=agent.socket)
        done = fleet.play("stop.yml", "--limit", "duck1,duck2", off=["duck1"], socket=agent.socket)
        agent.wait_for(lambda: not agent.call("duckboard.status")["enabled"])

    row = dict(zip(*(re.split(r"  +", line) for line in table_in(survey.stdout)[:2]), strict=True))
    assert row["battery"] == f"{health['battery']['percent']:.0f} %"
    assert row["heat"] == f"{health['motors']['max_c']:.0f} C"
    assert done.returncode
    assert [line.split()[1] for line in table_in(done.stdout)[1:]] == ["FAILED", "stopped"]


def test_the_next_run_updates_the_rest_and_a_second_changes_nothing(fleet, rollout):
    stamps = fleet.stamps()
    rehearsal = fleet.update("--check", "--limit", "duck1,duck2", bundle=rollout.archive)
    assert rehearsal.outcomes == ["would change", "unchanged"]
    assert fleet.stamps() == stamps

    done = fleet.update(bundle=rollout.archive, batch=5)
    assert done.outcomes == ["changed", "unchanged", "unchanged", "changed", "unchanged"]
    assert fleet.versions() == ["7.0.0"] * 5

    stamps = fleet.stamps()
    again = fleet.update(bundle=rollout.archive)
    assert again.outcomes == ["unchanged"] * 5
    assert re.findall(r"changed=(\d+)", again.stdout) == ["0"] * 5
    assert fleet.stamps() == stamps


def test_a_failure_in_a_batch_stops_the_next_batch(fleet, tmp_path):
    """The keys are rotated and a policy set is sent. duck3 is never given the new key."""
    new = Signer(fleet.folder / "new keys")
    assert (
        duckboard(
            "release", "pack", write_set(tmp_path / "set"), "--version=2", "--out", tmp_path
        ).returncode
        == 0
    )
    wish = {
        "policies": new.sign(tmp_path / "policies-2.tar.gz"),
        "trusted_keys": "{{ [] if inventory_hostname == 'duck3' else ['new keys/minisign.pub'] }}",
        "revoked_keys": [fleet.signer.public],
        "take_over": True,
    }
    done = fleet.update(**wish, batch=2)
    assert done.outcomes == ["changed", "changed", "FAILED", "changed", "not tried"]
    assert done.details[0] == "policy set 2, trusted a key, revoked a key, took over"
    assert fleet.versions(Kind.POLICIES) == ["2", "2", None, "2", None]
    keys, faults = trusted_keys(paths.Root(fleet.roots["duck1"]))
    assert ([key.text for key in keys], faults) == ([read_key(new.public).text], [])
    assert fleet.update("--limit", "duck1", **wish).outcomes == ["unchanged"]


@pytest.mark.parametrize("mistake", ["stranger's signature", "changed", "secret key", "no archive"])
def test_a_mistake_on_the_workstation_touches_no_robot(fresh, tmp_path, mistake):
    stranger = Signer(tmp_path / "stranger")
    archive = stranger.sign(archive_of(stand_in_bundle(tmp_path, "1.0")))
    changed = fresh.signer.sign(archive_of(stand_in_bundle(tmp_path, "1.1")))
    shutil.copy(archive, changed)
    wish, reason = {
        "changed": ({"bundle": changed}, "no trusted signature"),
        "stranger's signature": ({"bundle": archive}, "no trusted signature"),
        "secret key": ({"trusted_keys": [stranger.secret]}, "is not a public key"),
        "no archive": ({"bundle": stranger.sign(stranger.public)}, "is not a release"),
    }[mistake]
    stamps = fresh.stamps()
    done = fresh.update(**wish)
    assert done.outcomes == ["FAILED", *["not tried"] * 4]
    assert reason in done.details[0]
    assert fresh.stamps() == stamps


def test_a_canary_that_vanishes_in_its_turn_stops_the_rest(fresh, tmp_path):
    vanishing = stand_in_bundle(tmp_path, "1.0", files={"install.sh": END_THIS_SSH_SESSION})
    done = fresh.update(bundle=fresh.signer.sign(archive_of(vanishing)))
    assert done.outcomes == ["FAILED", *["not tried"] * 4]
    assert "the connection was lost" in done.details[0]


def test_a_standing_robot_loses_its_balance_only_with_the_operators_consent(fresh, tmp_path):
    """duck1 and duck2 have that consent. Only duck1 and duck3 would ask. duck4 is disabled."""
    for number, options in enumerate(["--yes", "--wait", "--yes", "--wait", "--wait"], 1):
        status = {"policies": {"enabled": True}, "agent": {"enabled": number != 4}}
        files = {
            "bin/duckboard": NOTING_COMMAND.replace("HELP", options),
            "bin/status": json.dumps(status, indent=2),
        }
        bundle = stand_in_bundle(tmp_path, f"1.{number}", files=files)
        lay_release(fresh.roots[f"duck{number}"], bundle, [read_key(fresh.signer.public)])
    new = fresh.signer.sign(archive_of(stand_in_bundle(tmp_path, "2.0")))

    consent = "{{ inventory_hostname in ['duck1', 'duck2'] }}"
    done = fresh.update(bundle=new, yes=consent, batch=5)

    assert done.outcomes == [*["changed"] * 4, "FAILED"]
    assert "rest it with stop.yml" in done.details[4]
    told = [file for root in fresh.roots.values() for file in root.rglob("releases/*/bin/told")]
    assert [file.read_text().strip() for file in told] == ["1", "1", "", ""]


def test_a_fleet_that_is_all_off_is_no_success(fresh):
    for playbook in "update.yml", "survey.yml":
        done = fresh.play(playbook, "--limit", "duck1,duck2", off=NAMES)
        assert done.returncode
        assert "no robot answered" in done.stdout


def test_ansible_lint_passes(tmp_path):
    copy = shutil.copytree(PLAYBOOKS, tmp_path / "ansible")
    done = ansible("ansible-lint", "--offline", "--strict", "--profile=production", folder=copy)
    assert done.returncode == 0, done.stdout

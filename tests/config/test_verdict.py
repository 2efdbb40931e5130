"""One verdict on a config, which `check`, `doctor` and the agent share."""

import functools
import json
import pickle
import shutil
import tomllib

import pytest
import tomlkit
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from duckboard import paths
from duckboard.bake.errors import WouldNotWalk
from duckboard.bake.validation import require_fit_for_body
from duckboard.bodies.fake import FakeBody
from duckboard.cli.main import main
from duckboard.config.agent_env import AgentEnv, parse_agent_env, with_body
from duckboard.config.layers import read_config
from duckboard.config.settings import Settings
from duckboard.errors import ConfigFault
from duckboard.files import write_atomically
from duckboard.model.errors import PolicyFault
from duckboard.model.file import read_model
from duckboard.model.metadata import JOINT_ORDER
from duckboard.policy.synthetic import write_synthetic
from duckboard.slots.plan import plan_slots
from duckboard.slots.verdict import judge_config
from tests.support import models
from tests.support.changes import load
from tests.support.policy_sets import write_set
from tests.support.rig import Rig, shared_gate


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A set that may drive the bus, and files that may not."""
    folder = tmp_path_factory.mktemp("verdict")
    for file in write_set(folder / "set").glob("*.onnx"):
        models.linear(file)
    models.linear(folder / "good.onnx")
    models.linear(folder / "order.onnx", metadata={"joint_names": ",".join(JOINT_ORDER[::-1])})
    write_synthetic(folder / "synthetic.onnx")
    (folder / "junk.onnx").write_text("<html>")
    return folder


def config_of(folder, text):
    (folder / "robotd.toml").write_text(text)
    return read_config(folder / "robotd.toml")


def run(command, folder, text, *options):
    (folder / "robotd.toml").write_text(text)
    where = ("--config", folder / "robotd.toml", "--policy-dir", folder / "set")
    return CliRunner().invoke(main, [command, *map(str, (*where, *options))])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[policy]\nwalk = "../order.onnx"', "will refuse walk: "),
        ('[bus]\ndriver = "sts3215"', "will refuse to start: "),
    ],
)
def test_check_says_what_the_bus_agent_will_refuse_and_exits_1(folder, text, said):
    done = run("check", folder, text)
    assert (done.exit_code, said in done.output, "healthy" in done.output) == (1, True, False)
    done = run("check", folder, text, "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["ok"], report["verdict"]) == (1, False, "refused")
    assert {"runtime", "mode", "config_error", "warnings", "slots", "skills"} < set(report)


def test_bake_refuses_another_joint_order_unless_the_card_allows_it(folder, tmp_path):
    shutil.copy(folder / "order.onnx", tmp_path)
    config, root = config_of(tmp_path, '[policy]\nwalk = "/order.onnx"'), paths.Root(tmp_path)
    with pytest.raises(WouldNotWalk, match="another joint order"):
        require_fit_for_body(config, root)
    for line in ("DUCKBOARD_ALLOW_JOINT_ORDER=1", "\ufeffDUCKBOARD_BODY='fake'\r\n"):
        write_atomically(root.locate(paths.STATE_DIR / "agent.env"), line.encode())
        require_fit_for_body(config, root)


@pytest.mark.slow
def test_doctor_tells_a_doubtful_value_and_a_retired_key_from_a_typo(folder, tmp_path):
    text = "[control]\nhz = 60\n[policy]\nkick_duration = 1\nallow_community = true"
    options = ("--socket", tmp_path / "none.sock", "--state-dir", tmp_path)
    report = json.loads(run("doctor", folder, text, "--json", *options).stdout)
    found = {each["id"]: each["found"] for each in report["findings"]}
    assert "control.hz is 60" in found["config.doubtful_value"]
    assert found["config.unknown_key"].endswith("no longer reads it; set this in [[policy.skill]]")
    assert "control.hz" not in found["config.unknown_key"]
    assert (
        "not acted on: it is the stock updater's"
        in run("doctor", folder, text, "-v", *options).output
    )


@pytest.mark.parametrize(
    ("line", "stops"),
    [
        ('protocol = "Feetech"', True),
        ('servo = "hx-30"', True),
        ("feetech_baud = 1000000", True),
        ('protocol = "dynamixel"', False),
        ("protocol = 2.0", False),
        ("impact_guard_new = 3", False),
        ('prot = "/dev/ttyS2"', False),
        ('impact_guard = "yes"', False),
    ],
)
def test_only_a_sign_of_other_servos_keeps_the_port_closed(tmp_path, line, stops):
    config = config_of(tmp_path, f"[bus]\n{line}")
    assert (bool(config.bus_fault), len(config.warnings)) == (stops, 1)


@pytest.mark.parametrize(
    "text",
    [
        "duckboard = 3",
        "[[pickup]]",
        '[duckboard]\ntrial = "no"',
        "[policy]\naccel_vx = -1",
        "[policy]\naccel_vy = inf",
        "[bus]\nimpact_guard_v_fast = 0",
        "[bus]\nimpact_guard_pwm_fast = 101",
        "[pickup]\nresume_threshold = 0.9",
        "[safety]\nlimp_fall_standup_retries = 1.5",
    ],
)
def test_a_bad_value_that_is_not_essential_warns_and_has_its_default(tmp_path, text):
    config = config_of(tmp_path, text)
    assert config.settings == Settings()
    assert [warning.code for warning in config.warnings] == ["config.bad_value"]


def test_todays_factory_config_has_no_warning(shared):
    config = read_config(shared / "configs/factory_today.toml")
    assert (config.warnings, config.bus_fault) == ((), None)
    assert config.settings.policy.accel_limits == (0.8, 0, 0)


def test_the_advice_for_a_folder_with_only_a_walking_policy_works(folder, tmp_path):
    (tmp_path / "set").mkdir()
    shutil.copy(folder / "good.onnx", tmp_path / "set/policy.onnx")
    keys = Rig(tmp_path).health()["reason"].partition("in the config: ")[2]
    text = "[policy]\n" + keys.replace(", ", "\n")
    assert tomllib.loads(text)["policy"]["walk"].endswith("policy.onnx")
    assert Rig(tmp_path, text).health()["healthy"]


FILES = st.sampled_from(
    ["none", *(f"../{name}.onnx" for name in ("good", "order", "synthetic", "junk", "absent"))]
)
CONFIGS = st.fixed_dictionaries(
    {
        "bus": st.sampled_from([{}, {}, {"impact_guard": 1}, {"new": 1}, {"driver": "sts3215"}]),
        "policy": st.fixed_dictionaries(
            {}, optional={"walk": FILES, "stand": FILES, "accel_vx": st.just("x")}
        ),
    }
)


@pytest.mark.slow
@settings(max_examples=25)
@given(CONFIGS)
def test_check_and_the_bus_agent_reach_the_same_verdict(folder, table):
    config = config_of(folder, tomlkit.dumps(table))
    plan = plan_slots(config.settings.policy, folder / "set")
    verdict = judge_config(config, plan, functools.partial(shared_gate().validate, run=True))
    try:
        config.require_stock_bus()
    except ConfigFault:
        assert verdict.word != "healthy"
        assert "bus" in verdict.bus_refusals
        return
    body = FakeBody()
    body.real = True
    rig = Rig(folder, None, body=body)
    refused = {name for name, slot in rig.slots().items() if slot["error"]}
    failed = {role for role, outcome in verdict.slots.outcomes.items() if outcome.error}
    assert refused == failed | set(verdict.bus_refusals)
    assert rig.health()["healthy"] == (verdict.word == "healthy")


def test_a_denied_file_is_known_whatever_words_the_system_uses(folder, tmp_path, monkeypatch):
    def deny(path, mode="r", *others, real=paths.Path.open, **options):
        if (path.parent, mode) == (folder, "rb"):
            raise PermissionError(1, "Operation not permitted")
        return real(path, mode, *others, **options)

    monkeypatch.setattr(paths.Path, "open", deny)
    options = ("--socket", tmp_path / "none.sock", "--state-dir", tmp_path, "--json")
    findings = json.loads(run("doctor", folder, "", *options).stdout)["findings"]
    assert any(f["id"] == "check.no_permission" and "robotd.toml" in f["message"] for f in findings)
    with pytest.raises(PolicyFault) as caught:
        read_model(folder / "good.onnx")
    assert pickle.loads(pickle.dumps(caught.value)).denied, "as it comes from the gate's child"


def test_agent_env_is_read_and_edited_as_people_save_it():
    text = '\ufeffDUCKBOARD_BODY = "Fake"\r\n#DUCKBOARD_BODY=twin\r\nDUCKBOARD_ALLOW_JOINT_ORDER=1'
    assert parse_agent_env(text) == AgentEnv("fake", allow_joint_order=True)
    edited = with_body(text, "bus")
    assert (parse_agent_env(edited), "Fake" in edited) == (AgentEnv("bus", True), False)


@pytest.mark.slow
@pytest.mark.parametrize(("tuned", "said"), [(0.35, None), (2, "0.35, but the robot uses 2:")])
def test_all_hold_a_declared_scale_to_the_slots_stored_tuning(folder, tmp_path, tuned, said):
    (tmp_path / "set").symlink_to(folder / "set")
    rig, small = Rig(tmp_path), tmp_path / "small.onnx"
    models.linear(small, metadata={"action_scale": "0.35"})
    report = load(rig, "walk", small, action_scale=tuned, allow_mismatch=True)
    text, state = rig.config.read_text(), ("--state-dir", tmp_path / "state")
    doctor = run("doctor", folder, text, *state, "--socket", tmp_path / "none.sock", "--json")
    for told in str(report), run("check", folder, text, *state).output, doctor.output:
        assert (said in told) if said else ("gives action_scale" not in told), told
    assert "but the robot uses 0.9" in run("check", folder, text).output

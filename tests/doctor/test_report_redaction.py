import collections
import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duckboard.doctor.own_values import MASK, own_config, own_manifest, own_variables
from duckboard.doctor.report.redaction import Redactor
from tests.support.commands import CHECKOUT

# Each hides the word "swordfish", which only its place gives away.
IN_A_LOG = [
    'password = "swordfish"',
    "WIFI_PSK=two swordfish",
    "robotd[7]: joining ssid=home passphrase=swordfish band=5",
    "robotd[7]: password: correct swordfish battery",
    "\x1b[3mtoken\x1b[0m\x1b[2m=\x1b[0mswordfish",
    '{"apiKey":"swordfish","n":1}',
    r'body="{\"client_secret\": \"swordfish\"}"',
    'Config { secret: Some("swordfish") }',
    "Authorization: Token swordfish",
    "Cookie: a=b; session=swordfish",
    "run: upload --api-key swordfish --fast",
    "curl -u duck:swordfish",
    "mqtt://duck:p@ss/swordfish@example.org:1883",
    "git clone https://swordfish@example.org/repo",
    "https://example.org/x?id=1&anything=swordfish&page=2",
    'the password is "swordfish"',
    "nmcli dev wifi connect home password swordfish",
    "sent Bearer swordfish42",
    "using hf_swordfishswordfishswordfish",
    "a[1]: -----BEGIN EC PRIVATE KEY-----\na[1]: swordfish\na[1]: -----END EC PRIVATE KEY-----",
    "-----BEGIN OPENSSH PRIVATE KEY-----\nswordfish",
]
IN_A_CONFIG = [
    'wifi = "swordfish"',
    "[policy]\ngain = 200  # swordfish",
    '[policy]\nhub = "swordfish"',
    '[policy]\ngain = { of = "swordfish" }',
    '[[policy.skill]]\nname = "bow"\nparams.hook = "swordfish"',
    '[other.policy]\nwalk = "swordfish"',
    '"policy.walk" = "swordfish"',
    '[[network]]\nlogin = ["duck", """\nswordfish 2"""]',
    "[wifi\nhome = swordfish\n[[[",
    '[policy]\nwalk = "a\nswordfish',
    '[net]\nnote = """\n[swordfish]\n',
]
IN_AGENT_ENV = [
    "SSHPASS=swordfish",
    "# was swordfish",
    "swordfish",
    "export A='one\nswordfish=two'",
    "A=one\\\nswordfish=two",
    "DUCKBOARD_BODY=bus # swordfish",
    "DUCKBOARD_TOKEN=swordfish",
    'DUCKBOARD_POWEROFF_COMMAND="sshpass -pswordfish ssh"',
    "A=one\\\r\nswordfish=two",
    'DUCKBOARD_BODY="\nWIFI=swordfish',
    "DUCKBOARD_SOCKET='\r\n\r\nWIFI=swordfish",
    "DUCKBOARD_BODY=bus\\\nWIFI=swordfish",
    'DUCKBOARD_BODY="bus\\\nWIFI=swordfish',
]
HARMLESS = [
    "2026-01-02T10:00:00+0000 duck duckboard[12]: healthy",
    "walk: /var/lib/robot/duckboard/store/" + "3fa9c1" * 10 + "beef/Walk_Rough_2026_V2.onnx",
    "unknown key policy.hub_token is ignored; did you mean gain?",
    "/var/lib/robot/duckboard/trusted_keys: no such file",
    "signature: invalid",
    "ping servo=23 mapping=left_knee passed=true legs_lowpass=0.7",
]


def test_a_log_loses_its_secrets_and_keeps_the_rest():
    redact = Redactor([]).redact
    assert [line for line in IN_A_LOG if "swordfish" in redact(line)] == []
    assert redact("\n".join(HARMLESS)).splitlines() == HARMLESS


def test_nothing_but_our_own_keys_values_comes_out_of_a_config_or_agent_env():
    assert [text for text in IN_A_CONFIG if "swordfish" in own_config(text, [])] == []
    assert [text for text in IN_AGENT_ENV if "swordfish" in own_variables(text, [])] == []


def test_our_values_and_the_names_of_the_rest_stay():
    example = (CHECKOUT / "deploy/robotd.example.toml").read_text()
    assert tomllib.loads(own_config(example, [])) == tomllib.loads(example)
    ours = '[[policy.skill]]\nname = "bow"\ncommand = [0.1, 0, 0]\nparams.gain_ratio = 0.5\n'
    kept = tomllib.loads(own_config(f"{ours}[mqtt]\nport = 1883", []))
    assert kept == {**tomllib.loads(ours), "mqtt": {"port": MASK}}
    kept = own_variables('DUCKBOARD_BODY="sim:10.0.0.2:7000"\nexport TZ=UTC\n', [])
    assert kept == f"DUCKBOARD_BODY=sim:10.0.0.2:7000\nTZ={MASK}\n"
    entry = {"file": "a.onnx", "command": {"twist": [1, 0, 0]}}
    kept = json.loads(own_manifest(json.dumps({"policies": [{**entry, "run": "private"}]})))
    assert kept == {"policies": [{**entry, "run": MASK}]}


def test_a_broken_config_keeps_our_sections_that_can_be_read():
    kept = own_config('[wifi]\nhome = "x\n[policy]\ngain = 190\n', [])
    assert tomllib.loads(kept) == {"policy": {"gain": 190}}


@pytest.mark.parametrize(
    ("line", "logged", "goes"),
    [
        ('password = "swordfish"', "swordfish", True),
        ("pin = 4821", "4821", True),
        ('home = "sw\\u00f6rd fish"', "swörd fish", True),
        ('wifi = "hunter2"', "hunter2", True),
        ('button = "kick_left"', "kick_left", False),
        ("port = 1883", "1883", False),
    ],
)
def test_a_value_that_was_left_out_goes_from_the_log_unless_it_is_ordinary(line, logged, goes):
    own_config(f"[other]\n{line}", withheld := [])
    assert Redactor(withheld).redact(f"got {logged}") == f"got {MASK if goes else logged}"


@pytest.mark.parametrize("slip", ['"', "'bus", "bus\\"])
def test_a_line_that_our_variable_swallowed_goes_from_the_log_too(slip):
    kept = own_variables(f"DUCKBOARD_BODY={slip}\nWIFI=hunter2\n", withheld := [])
    assert kept == f"DUCKBOARD_BODY={'bus' if 'bus' in slip else ''}\n"
    assert Redactor(withheld).redact("no body 'WIFI=hunter2'") == f"no body '{MASK}'"


def test_a_value_that_goes_on_over_two_lines_goes_from_the_log_whole():
    own_variables("WIFI=hunter\\\n2000\n", withheld := [])
    assert Redactor(withheld).redact("got hunter2000") == f"got {MASK}"


def test_a_document_loses_its_secrets_and_keeps_its_shape():
    document = {"gain": 200, "health": {"token": ["swordfish"], "reason": ["bad psk=swordfish"]}}
    assert Redactor([]).redact_document(document) == {
        "gain": 200,
        "health": {"token": MASK, "reason": [f"bad psk={MASK}"]},
    }


PIECES = [*"=:\"'\\[]{}#@ \t\n\x0b\xa0a1", "wifi", "policy", '"""', "[x]\n", "[bus]\n"]
# Noise alone is almost never TOML, and then the whole file is left out.
LINES = st.sampled_from(["[bus]", "[policy]", "[[policy.skill]]", "[x]", "gain = 1", "# a", ""])
NOISE = st.lists(st.sampled_from(PIECES)).map("".join)


def test_whatever_comes_before_it_another_programs_value_stays_out():
    reached = collections.Counter()

    @settings(max_examples=200)
    @given(st.lists(LINES, max_size=2), st.just("") | NOISE, st.lists(LINES, max_size=3))
    def check(before, noise, after):
        config = own_config("\n".join([*before, noise, *after, 'wifi = "swordfish"']), [])
        assert "swordfish" not in config
        if f'wifi = "{MASK}"' in config:
            reached["broken" if config.startswith("#") else "valid"] += 1

    check()
    assert min(reached["broken"], reached["valid"]) >= 10

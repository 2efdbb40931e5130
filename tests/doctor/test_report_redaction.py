import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duckboard.doctor.report.redaction import MASK, Redactor
from tests.support.commands import CHECKOUT

# Each hides the word "swordfish", which only its place gives away.
IN_ANY_TEXT = [
    'password = "swordfish"',
    "WIFI_PSK=two swordfish",
    "export HF_TOKEN='swordfish'",
    "robotd[7]: joining ssid=home passphrase=swordfish band=5",
    "robotd[7]: password: correct swordfish battery",
    "\x1b[3mtoken\x1b[0m\x1b[2m=\x1b[0mswordfish",
    '{"apiKey":"swordfish","n":1}',
    r'body="{\"client_secret\": \"swordfish\"}"',
    "{'access-token': 'swordfish'}",
    'Config { secret: Some("swordfish") }',
    "Authorization: Token swordfish",
    "Cookie: a=b; session=swordfish",
    "API key: 'swordfish'",
    "run: upload --api-key swordfish --fast",
    "curl -u duck:swordfish",
    "GET https://duck:swordfish@example.org/x",
    "mqtt://duck:p@ss/swordfish@example.org:1883",
    "git clone https://swordfish@example.org/repo",
    "https://example.org/x?id=1&access_token=swordfish&page=2",
    "https://example.org/x?sig=swordfish",
    'the password is "swordfish"',
    "nmcli dev wifi connect home password swordfish9",
    "sent Bearer swordfish42",
    "using hf_swordfishswordfishswordfish",
    "session Zq8swordfishK2mXw71pLc4 opened",
    "a[1]: -----BEGIN EC PRIVATE KEY-----\na[1]: swordfish\na[1]: -----END EC PRIVATE KEY-----",
    "-----BEGIN OPENSSH PRIVATE KEY-----\nswordfish",
    'token = "with \\" swordfish"',
    'token = "never closed swordfish',
    'token = "closed early"swordfish"',
    'private_key = """\nline\nswordfish\n"""',
    "secret = '''\nswordfish",
    'tokens = [\n  "a]",\n\n  "swordfish",\n]',
    'server = { host = "a", pw = "swordfish" }',
    'cloud.auth.key = "swordfish"',
    '"my password" = "swordfish"',
]
IN_A_CONFIG = [
    "[wifi]\n# the old password was swordfish\n",
    '[policy]\ngain = 200  # ssh password swordfish\n#token="x"',
    '[secrets]\nhome = "swordfish"',
    '[cloud.credentials]  # mine\n"home" = swordfish',
    '[wifi]\nhome = "Swordfish!"',
    '[wifi]\n# home = "a swordfish"',
    "[wifi\nhome = 9swordfish\n[[[",
    '[[network]]\nlogin = ["duck", """\nswordfish 2"""]',
    '[policy]\nhub_token = "swordfish"',
    '[home]\nhook = "https://example.org/api/hook/3f9swordfish"',
    '[video]\nurl = "rtmp://example.org/live2/q7x2-swordfish"',
    '[net]\nwifipass = "swordfish"',
    "[net]\n# wifi key swordfish",
    '[cloud]\ntoken = "a"  # was swordfish',
    "SSHPASS=swordfish",
    "WIFIKEY=swordfish",
    "export MQTT_LOGIN=duck:Swordfish!",
    "https_proxy=duck:swordfish@proxy:3128",
]
HARMLESS = [
    "2026-01-02T10:00:00+0000 duck duckboard[12]: healthy",
    "walk: /var/lib/robot/duckboard/store/" + "3fa9c1" * 10 + "beef/Walk_Rough_2026_V2.onnx",
    "unknown key policy.gian is ignored; did you mean gain?",
    "/var/lib/robot/duckboard/trusted_keys: no such file",
    "keys: 6 from /etc/robot/robotd.toml",
    "signature: invalid",
    'key_file = "/etc/robot/duck.pem"',
    "see https://example.org/a/b?page=2",
    "ping servo=23 mapping=left_knee passed=true",
]


def redacted(text, *others, config=False):
    redactor = Redactor()
    redactor.learn(text, config=config)
    return [redactor.redact(text, config=config), *map(redactor.redact, others)]


@pytest.mark.parametrize("config", [False, True])
def test_a_secret_goes_from_any_text(config):
    assert [text for text in IN_ANY_TEXT if "wordfish" in redacted(text, config=config)[0]] == []


def test_a_secret_goes_from_other_sections_comments_and_broken_configs():
    assert [text for text in IN_A_CONFIG if "wordfish" in redacted(text, config=True)[0]] == []


def test_what_the_engineer_needs_stays(shared):
    assert redacted("\n".join(HARMLESS))[0].splitlines() == HARMLESS
    for file in (CHECKOUT / "deploy/robotd.example.toml", shared / "configs/other_sections.toml"):
        assert redacted(file.read_text(), config=True) == [file.read_text()]


def test_the_agents_own_variables_and_plain_urls_stay():
    text = (
        'DUCKBOARD_BODY=sim:10.0.0.2:7000\n[hub]\nurl = "https://example.org:8080/api/v2/models"\n'
    )
    assert redacted(text, config=True) == [text]


def test_a_config_keeps_its_plain_values_and_still_parses():
    text = '[mqtt]\nhost = "broker.local"\nport = 1883\npassword = "x y"\nurl = "ws://a:b@c/d"\n'
    assert tomllib.loads(redacted(text, config=True)[0])["mqtt"] == {
        "host": "broker.local",
        "port": 1883,
        "password": MASK,
        "url": f"ws://{MASK}@c/d",
    }


@pytest.mark.parametrize(
    ("source", "elsewhere"),
    [
        ('password = "swordfish"', "swordfish"),
        ("pin = 4821", "4821"),
        ('password = "sw\\u00f6rd fish"', "swörd fish"),
        ('password = "swörd fish"', "sw%C3%B6rd%20fish"),
        ('password = "swörd fish"', "sw\\u00f6rd fish"),
        ('url = "https://duck:sw%40rdfish@example.org"', "sw@rdfish"),
        ('url = "https://duck:swordfish@example.org"', "swordfish"),
        ('[wifi]\nhome = "Swordfish1"', "Swordfish1"),
        ('token = "a-very-long-swordfish-indeed"', "a-very-long-swo..."),
        ("Authorization: Bearer sw0rdfish", "sw0rdfish"),
    ],
)
def test_a_secret_goes_where_it_shows_up_again_without_its_name(source, elsewhere):
    assert redacted(source, f"got {elsewhere} back", config=True)[1] == f"got {MASK} back"


def test_a_word_after_a_name_in_a_log_is_not_hunted_elsewhere():
    line = "2026-01-02T10:00:00 the lease expired"
    assert redacted("token: expired at 2026-01-02T10:00:00", line)[1] == line


def test_a_document_loses_its_secrets_and_keeps_its_shape():
    config = [{"key": "policy.pin", "value": 4821}, {"key": "policy.gain", "value": 200}]
    document = {"config": config, "health": {"token": ["swordfish"], "reason": "bad swordfish"}}
    redactor = Redactor()
    redactor.learn_document(document)
    assert redactor.redact_document(document) == {
        "config": [{"key": "policy.pin", "value": MASK}, config[1]],
        "health": {"token": [MASK], "reason": f"bad {MASK}"},
    }


PIECES = [*"=:\"'\\[]{}#@ \t\n\x0b\xa0\udc80a1", "token", "key", "--pw", "://", '"""', "[x]\n"]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.booleans())
def test_whatever_comes_before_it_a_named_secret_goes(noise, config):
    assert "swordfish" not in redacted(f'{noise}\npassword = "swordfish"', config=config)[0]

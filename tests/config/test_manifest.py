import json
from pathlib import Path

import pytest

from duckboard.model.manifest import ManifestFault, parse_manifest


def manifest(**fields):
    return parse_manifest(json.dumps(fields).encode(), Path("manifest.json"))


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ({"obs_len": 51}, "obs_len is 51, expected 61"),
        ({"action_len": 15}, "action_len is 15, expected 14"),
        ({"model_api": 3}, "model_api is 3, expected at most 2"),
        ({"robot": {"model": "go2"}}, 'robot.model is "go2", expected microduck'),
    ],
)
def test_a_wrong_claim_in_an_entry_refuses_that_file_alone(claim, message):
    listed = manifest(policies=[{"file": "bad.onnx", **claim}, {"file": "good.onnx"}])
    listed.check("good.onnx")
    with pytest.raises(ManifestFault, match=message):
        listed.check("bad.onnx")
    with pytest.raises(ManifestFault, match=message):
        manifest(**claim).check("policy.onnx")


def test_null_unknown_and_unusable_fields_refuse_nothing():
    single = manifest(obs_len=None, robot=None, extra=[1], duration_s="1,5", command="x")
    single.check("policy.onnx")
    assert single.entries[0].duration_s is None
    (warning,) = map(str, single.warnings)
    assert "ignored duration_s '1,5'" in warning


@pytest.mark.parametrize(
    "file", ["../a.onnx", "/a.onnx", "a\\b.onnx", "C:a", ".", "..", "", None, 3, "a\0"]
)
def test_an_entry_whose_file_is_no_plain_name_is_skipped(file):
    listed = manifest(policies=[{"file": file}])
    assert (listed.entries, len(listed.warnings)) == ((), 1)


def test_a_byte_order_mark_changes_nothing():
    saved = parse_manifest(b'\xef\xbb\xbf{\r\n"name": "bow"}', Path("manifest.json"))
    assert saved == manifest(name="bow")


@pytest.mark.parametrize("content", [b"", b"[]", b'{"policies": 3}', b"[" * 9999, b"\xff"], ids=len)
def test_what_is_no_manifest_is_refused(content):
    with pytest.raises(ManifestFault, match="not a valid manifest"):
        parse_manifest(content, Path("manifest.json"))


def test_a_mistyped_kind_does_not_silently_cost_a_skill():
    assert manifest(kind=" Episodic ").entries[0].kind == "episodic"
    assert (
        "ignored kind 'episodic.', expected episodic or"
        in manifest(kind="episodic.").warnings[0].text
    )


@pytest.mark.parametrize("period_s", [1e-320, 0.09, True])
def test_a_period_that_the_config_would_refuse_is_ignored(period_s):
    single = manifest(command={"period_s": period_s})
    assert single.entries[0].period_s is None
    assert "expected a number from 0.1 to 3600" in single.warnings[0].text


@pytest.mark.parametrize("name", ["a\x1b[2J", "a\0", "\ud800"], ids=ascii)
def test_a_name_that_cannot_be_typed_gives_way_to_the_files(name):
    listed = manifest(policies=[{"file": "bow.onnx", "name": name}])
    assert listed.entries[0].name == "bow"
    assert "expected printable text" in listed.warnings[0].text


def test_a_file_is_not_told_of_the_mistakes_in_other_files_entries():
    content = json.dumps({"policies": [{"file": name, "chain": 3} for name in "ab"]}).encode()
    (warning,) = map(str, parse_manifest(content, Path("manifest.json"), only="b").warnings)
    assert "b: ignored chain 3" in warning

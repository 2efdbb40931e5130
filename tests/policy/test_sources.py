"""A policy from a folder, a URL or the Hub, against a server on loopback."""

import hashlib
import json
import sys

import onnx
import pytest
from huggingface_hub import constants

from duckboard.model import download, hub
from duckboard.model.errors import PolicyFault
from duckboard.model.file import read_model
from duckboard.model.sources import local_policy
from tests.support import models
from tests.support.agent import running_agent
from tests.support.commands import duckboard
from tests.support.file_server import COMMIT, TOKEN, FileServer


@pytest.fixture
def server(monkeypatch, tmp_path):
    with FileServer() as server:
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", "hf_other")
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


@pytest.fixture
def run(tmp_path):
    """A training run's folder: a model, its side file and a manifest."""
    folder = tmp_path / "runs/best"
    folder.mkdir(parents=True)
    model = onnx.load(models.linear(folder / "policy.onnx"))
    onnx.save(model, folder / "policy.onnx", save_as_external_data=True, location="w é.data")
    (folder / "manifest.json").write_text('{"kind": "perpetual"}')
    return folder


def refusal(source, sha256=None):
    with pytest.raises(PolicyFault) as caught, local_policy(source, sha256):
        pass
    return caught.value


@pytest.mark.slow
def test_a_folder_a_url_and_a_hub_name_each_bring_the_whole_policy(server, run):
    url = server.publish("ann/duck", run) + "/policy.onnx"
    origins = {
        "runs/best": str(run / "policy.onnx"),
        f"{url}?token=secret": url,
        **dict.fromkeys(
            ("ann/duck", "ann/duck@v1", "ann/duck@main:policy.onnx"),
            f"ann/duck@{COMMIT}:policy.onnx",
        ),
    }
    for source, origin in origins.items():
        with local_policy(source) as policy:
            assert read_model(policy.path).digest == read_model(run / "policy.onnx").digest
            assert (policy.path.parent / "manifest.json").is_file()
            assert policy.origin == origin
        assert policy.path.exists() != policy.downloaded


def test_a_local_path_wins_and_a_mistyped_one_asks_no_server(server, run):
    server.publish("runs/best", run)
    for source in ("runs/best", "runs/bset", "rusn/policy.onnx", "./ann/duck", "a/b/c"):
        with local_policy(source) as policy:
            assert not policy.downloaded
    assert server.requests == []


@pytest.mark.parametrize("hub", [False, True])
@pytest.mark.parametrize(
    ("trouble", "name", "code"),
    [
        ("cut_off", "policy.onnx", "download.cut_off"),
        ("cut_off", "w é.data", "download.cut_off"),
        ("cut_off", "manifest.json", "download.cut_off"),
        ("private", "policy.onnx", "download.private"),
        ("endless", "policy.onnx", "policy.too_large"),
    ],
)
def test_a_bad_download_is_named(server, run, hub, trouble, name, code):
    url = server.publish("ann/duck", run) + "/policy.onnx"
    getattr(server, trouble).add(name)
    assert refusal("ann/duck" if hub else url).code == code


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\n\r\n", b"HTTP/1.0 200 OK\r\nServer: "])
def test_a_server_that_drips_its_body_or_its_headers_is_given_up(server, monkeypatch, start):
    for module in (download, hub):
        monkeypatch.setattr(module, "TIMEOUT_S", 0.3)
    server.dripping = dict.fromkeys(("/a.onnx", "/api/models/ann/duck"), start)
    assert refusal(f"{server.url}/a.onnx").code == "download.too_slow"
    assert "the Hub cannot be asked" in str(refusal("ann/duck"))


def test_a_circle_of_redirects_and_a_bad_address_are_named_without_the_token(server):
    server.moved["/a.onnx"] = "/a.onnx?token=secret"
    assert refusal(f"{server.url}/a.onnx").found == "over 10 redirects"
    fault = refusal(f"{server.url}x/a.onnx?token=secret")
    assert (fault.code, "secret" in str(fault.to_json())) == ("download.failed", False)


def test_a_download_goes_through_the_environments_proxy(server, tmp_path, monkeypatch):
    with FileServer() as proxy:
        proxy.files["/a b é.onnx"] = models.linear(tmp_path / "a.onnx").read_bytes()
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        with local_policy(f"{server.url}/a b é.onnx") as policy:
            assert (policy.path.name, server.requests) == ("a b é.onnx", [])
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert refusal(f"{server.url}/a b é.onnx").code == "download.missing"
        proxy.shutdown()


def test_what_is_missing_is_named(server, run):
    (run / "w é.data").unlink()
    url = server.publish("ann/duck", run)
    assert "other.onnx was not found (HTTP 404)" in str(refusal(f"{url}/other.onnx"))
    assert ".data was not found" in str(refusal(f"{url}/policy.onnx"))
    assert "no such file, and the Hub has no such repository" in str(refusal("ann/goose"))
    assert "has no revision v9" in str(refusal("ann/duck@v9"))
    assert refusal("ann/duck:other.onnx").found == "policy.onnx"


def test_a_private_repository_opens_with_its_token(server, run, monkeypatch):
    server.publish("ann/duck", run)
    server.private.add("ann/duck")
    assert "hf auth login" in refusal("ann/duck").fix
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with local_policy("ann/duck") as policy:
        assert policy.path.is_file()


def test_of_several_models_one_must_be_named(server, run):
    (run / "manifest.json").unlink()
    models.linear(run / "other.onnx")
    server.publish("ann/duck", run)
    assert refusal("ann/duck").fix == "name one, as in ann/duck:other.onnx"
    assert refusal("runs/best").fix == "name one, as in runs/best/other.onnx"


def test_a_side_file_cannot_be_written_outside_the_download(server, tmp_path):
    tensors = [models.side_tensor("../w.data")]
    server.files["/a/p.onnx"] = models.save(tmp_path / "p.onnx", [], tensors=tensors).read_bytes()
    assert refusal(f"{server.url}/a/p.onnx").code == "policy.side_file"
    assert server.requests == ["/a/p.onnx"]


def test_without_the_hubs_library_the_extra_is_named(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "[hub]" in refusal("ann/duck").fix


def test_sha256_refuses_other_bytes(server, run):
    url = server.publish("ann/duck", run) + "/policy.onnx"
    right = hashlib.sha256((run / "policy.onnx").read_bytes()).hexdigest()
    with local_policy(url, right.upper()):
        pass
    assert refusal(url, "0" * 64).found == refusal("runs/best", "0" * 64).found == right


@pytest.mark.slow
def test_check_takes_every_kind_of_source_and_goes_on_after_a_bad_one(server, run):
    url = server.publish("ann/duck", run) + "/policy.onnx"
    done = duckboard("check", "--json", "ann/goose", url, "ann/duck", run)
    files = json.loads(done.stdout)["files"]
    assert [file["ok"] for file in files] == [False, True, True, True]
    assert files[1]["path"] == url
    assert "downloading" in done.stderr


@pytest.mark.slow
def test_a_folder_a_url_and_a_hub_name_each_load(server, run, tmp_path):
    (run / "manifest.json").write_text('{"kind": "episodic", "robot": {"control_hz": 100}}')
    url = server.publish("ann/duck", run) + "/policy.onnx"
    with running_agent(tmp_path) as agent:
        assert f"{url}: its manifest gives control_hz 100" in agent.cli("load", "walk", url).stderr
        for slot, source in {"stand": "ann/duck", "roulade": url, "walk": "runs/best"}.items():
            done = agent.cli("load", slot, source, "--allow-mismatch")
            assert done.returncode == 0, done.stderr
            assert agent.settle()[slot]["digest"] == read_model(run / "policy.onnx").digest
        assert agent.settle()["stand"]["source"] == f"ann/duck@{COMMIT}:policy.onnx"
    assert "control_hz 100" in done.stdout
    assert "calls it episodic" in done.stdout


def test_a_login_in_a_url_is_used_for_every_file_and_never_shown(server, run):
    url = server.publish("ann/duck", run) + "/policy.onnx"
    server.private.add("ann/duck")
    with local_policy(url.replace("//", "//ann:p%40ss@")) as policy:
        assert (policy.origin, (policy.path.parent / "manifest.json").is_file()) == (url, True)
    fault = refusal(url.replace("//", "//ann:wrong@"))
    assert (fault.code, "wrong" in str(fault.to_json())) == ("download.private", False)


def test_a_login_follows_a_redirect_within_its_server_and_no_further(server, tmp_path):
    model = models.linear(tmp_path / "a.onnx").read_bytes()
    url = server.url.replace("//", "//ann:p%40ss@") + "/latest.onnx"
    with FileServer() as other:
        for each in server, other:
            each.files["/v2.onnx"] = model
            each.private.add(".onnx")
        server.moved["/latest.onnx"] = "/v2.onnx"
        with local_policy(url) as policy:
            assert policy.path.read_bytes() == model
        server.moved["/latest.onnx"] = other.url + "/v2.onnx"
        assert refusal(url).code == "download.private"
        other.shutdown()


@pytest.mark.parametrize(
    ("content", "kept"),
    [(b"<html>", False), (b"", False), (b'\xef\xbb\xbf\r\n{"kind": "episodic",}', True)],
)
def test_a_page_is_no_manifest_but_a_mistyped_manifest_is_one(server, run, content, kept):
    (run / "manifest.json").write_bytes(content)
    with local_policy(server.publish("ann/duck", run) + "/policy.onnx") as policy:
        assert (policy.path.parent / "manifest.json").exists() == kept


def test_a_signed_url_loads_though_its_server_refuses_the_unsigned_manifest(server, tmp_path):
    server.files["/a.onnx"] = models.linear(tmp_path / "a.onnx").read_bytes()
    server.status_of_missing = 400
    with local_policy(f"{server.url}/a.onnx?signature=1") as policy:
        assert policy.path.read_bytes() == server.files["/a.onnx"]
    server.status_of_missing = 503  # there may be a manifest, and it may refuse the model
    assert refusal(f"{server.url}/a.onnx").found == "HTTP 503"


def test_an_empty_source_is_not_the_current_folder(run, monkeypatch):
    monkeypatch.chdir(run)
    assert refusal("").code == "policy.missing"

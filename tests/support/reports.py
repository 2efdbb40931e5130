"""A card with secrets and hostile text all over it, and the archive that `report` makes of it."""

import io
import json
import tarfile
import zipfile

from msgspec import structs

from duckboard import paths
from duckboard.paths import Root
from duckboard.recording.file import load_recording, save_recording
from tests.support.policy_sets import write_set

HOSTILE = "<img src=x onerror=alert(1)>\x1b]0;title\x07\u202e{{7*7}}"
SECRETS = {
    "wifi": "mallard pond",
    "plain": "hunter2",
    "word": "swordfish",
    "skill": "garganey",
    "url": "Teal4ever",
    "comment": "oldwigeon",
    "broken": "pintail-77",
    "env": "hf_shovelershovelershoveler",
    "manifest": "gadwall9",
    "journal": "eider.down.1",
    "header": "smew1234",
}
JOURNAL = (
    f"joined with {SECRETS['wifi']}",
    f"upload token={SECRETS['journal']} failed",
    f"loading {HOSTILE}",
    "the last line",
)
_BASE = f"""\
[policy]
gain = 190
walk = "/policies/absent.onnx"  # ssh in with {SECRETS["comment"]}
skill = [{{ name = "bow", path = "none", hook = "{SECRETS["skill"]}" }}]
stand = {json.dumps(f"/policies/{HOSTILE}.onnx")}

[wifi]
psk = "{SECRETS["wifi"]}"  # the password was {SECRETS["comment"]}

[cloud]
wifi = "{SECRETS["plain"]}"
home = "{SECRETS["word"]}"
url = "https://duck:{SECRETS["url"]}@example.org/up"
"""


def plant_card(folder, recording_path):
    def write(path, content):
        file = Root(folder).locate(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)

    write_set(Root(folder).locate(paths.STOCK_POLICY_DIR))
    write(paths.BASE_CONFIG, _BASE.encode())
    write(paths.UPPER_CONFIG, f'[mqtt\r\npassword = "{SECRETS["broken"]}\r\n'.encode("utf-16"))
    write(paths.STATE_DIR / "agent.env", f"HF_TOKEN={SECRETS['env']}\n".encode())
    manifest = {"policies": [{"file": "velstand.onnx"}], "upload": {"to": SECRETS["manifest"]}}
    write(paths.STOCK_POLICY_DIR / "manifest.json", json.dumps(manifest).encode())
    recording = load_recording(recording_path)
    error = f"{HOSTILE} {SECRETS['wifi']} https://a:{SECRETS['header']}@example.org"
    ticks = {**recording.ticks, "label": recording.ticks["label"].astype("U32")}
    ticks["label"][0] = SECRETS["broken"]
    header = {**recording.header, "reason": "fall", "step_error": error}
    changed = structs.replace(recording, header=header, ticks=ticks)
    save_recording(changed, Root(folder).locate(paths.STATE_DIR / "recordings"))
    return folder


def unpacked(content):
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:gz") as archive:
        return {
            member.name.removeprefix("duckboard-report/"): archive.extractfile(member).read()
            for member in archive
        }


def leaks(files):
    """Where a planted secret is. NumPy keeps text as UTF-32, inside a zip."""
    files = dict(files)
    for name in [name for name in files if name.endswith(".npz")]:
        with zipfile.ZipFile(io.BytesIO(files[name])) as arrays:
            files |= {f"{name}/{array}": arrays.read(array) for array in arrays.namelist()}
    return {
        (planted, name)
        for planted, secret in SECRETS.items()
        for name, content in files.items()
        if secret.encode() in content.replace(b"\0", b"")
    }

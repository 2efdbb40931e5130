"""What a file that is no model really is. onnxruntime says only "Protobuf parsing failed"."""

import re
from typing import NamedTuple

COPY_AGAIN = "copy or download it again, in binary mode, and compare its SHA-256 with the source's"
_EXPORT = "export the policy to ONNX, as with torch.onnx.export, and use that file"
_UNPACK = "unpack it, and use the .onnx file inside"
_RIGHT_FILE = "give the path of the exported .onnx file"
_POLICY_FIRST = f"{_RIGHT_FILE}; `rehearse` takes the policy first, and then the recording"


class Identity(NamedTuple):
    what: str
    fix: str


_SIGNATURES = (
    (rb"\Z", "an empty file", f"check the free space, then {COPY_AGAIN}"),
    (rb"\0{64}", "a file that starts with zeros, as a power cut leaves one", COPY_AGAIN),
    (rb"PK\x03\x04.*(data\.pkl|/version)", "a PyTorch checkpoint", _EXPORT),
    (rb"PK\x03\x04.{26}\w+\.npy", "a NumPy archive, such as a flight recording", _POLICY_FIRST),
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (rb"\x1f\x8b", "a gzip archive", _UNPACK),
    (rb"\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d|7z\xbc\xaf", "a compressed archive", _UNPACK),
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb"\x80[\x02-\x05]", "a Python pickle, such as a training checkpoint", _EXPORT),
    (rb'.{4}\0{4}\{"', "a safetensors file, which has weights but no graph", _EXPORT),
    (rb"\x89HDF", "an HDF5 file, such as a Keras checkpoint", _EXPORT),
    (rb"\x93NUMPY", "a NumPy array", _EXPORT),
    (rb".{4}TFL3", "a TensorFlow Lite model", _EXPORT),
    (rb".{4}ORTM", "a model in onnxruntime's .ort format", "use the .onnx file it was made from"),
    (rb"RKNN", "a model for Rockchip's NPU", "use the .onnx file it was made from"),
    (rb"\x7fELF", "a program or library", _RIGHT_FILE),
    (rb"\x89PNG|\xff\xd8\xff|GIF8", "an image", _RIGHT_FILE),
    (rb"%PDF", "a PDF document", _RIGHT_FILE),
    (rb"\0\x05\x16\x07", "the `._` companion that macOS writes beside a file", _RIGHT_FILE),
    (rb"\xff\xfe|\xfe\xff", "UTF-16 text, as PowerShell's `>` makes of any file", COPY_AGAIN),
)


def identify(data: bytes) -> Identity | None:
    start = data[:1024]
    for signature, what, fix in _SIGNATURES:
        if re.match(signature, start, re.DOTALL):
            return Identity(what, fix)
    if re.search(rb"[\0-\x08\x0e-\x1f]", start):
        return None
    text = start.decode("utf-8-sig", errors="replace").strip()
    if text.startswith("version https://git-lfs"):
        return Identity(
            "a Git LFS pointer",
            "run `git lfs install && git lfs pull` in the clone, or download the file itself",
        )
    if re.search(r"<(!doctype html|html|head|body)\b", text, re.IGNORECASE):
        return Identity(
            "a saved web page",
            "download the file itself: change /blob/ to /raw/ (GitHub) or /resolve/ (Hugging Face)",
        )
    if re.fullmatch(r"[^\n{\[<]+\.(onnx|data)|\.\./\S+", text, re.IGNORECASE):
        return Identity(
            f"text that names another file ({text[:200]})",
            "this was a symbolic link, saved as text: use the file that it names",
        )
    if text.startswith(("{", "[")):
        return Identity(f"JSON or similar text ({text[:60]!r})", _RIGHT_FILE)
    return Identity(f"text ({text[:60]!r})", _RIGHT_FILE)

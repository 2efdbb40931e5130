"""Which onnxruntime opens which model, and what can be wrong with the one that is installed."""

import re
from typing import NamedTuple

from duckboard.errors import Blame, Fault
from duckboard.model.errors import StampFault
from duckboard.model.file import Model
from duckboard.model.header import DEFAULT_DOMAIN, Header

Release = tuple[int, int]

FLOOR = (1, 23)  # the first with optimisation Level3
STOCK = (1, 28)  # what the robot ships with
INSTALL = "install duckboard's bundle, or run `pip install --upgrade onnxruntime`"
_ML_DOMAIN = "ai.onnx.ml"


class RuntimeFault(Fault):
    """onnxruntime is at fault: no file is to blame, and none would work."""

    code = "runtime"
    blame = Blame.INSTALLATION


class MissingRuntime(RuntimeFault):
    code = "runtime.missing"


class OldRuntime(RuntimeFault):
    code = "runtime.too_old"


class BrokenRuntime(RuntimeFault):
    code = "runtime.broken"


class Stamps(NamedTuple):
    ir_version: int
    opset: int
    ml_opset: int


_STAMP_NAMES = ("IR version", "opset", f"{_ML_DOMAIN} opset")
# The newest stamps that each release opens, until the next row.
NEWEST_STAMPS = {
    (1, 23): Stamps(11, 23, 5),
    (1, 24): Stamps(13, 25, 5),
    (1, 25): Stamps(13, 26, 5),
    (1, 32): Stamps(14, 28, 5),
}
LAST_KNOWN = (1, 32)


def parse_release(version: str) -> Release | None:
    match = re.fullmatch(r"v?([0-9]{1,4})\.([0-9]{1,4})([.+a-z-]\S*)?", version.strip(), re.I)
    return (int(match[1]), int(match[2])) if match else None


def spell(release: Release) -> str:
    return f"{release[0]}.{release[1]}"


def require_floor(version: str) -> Release:
    release = parse_release(version)
    expected = f"onnxruntime {spell(FLOOR)} or newer"
    if release is None:
        message = f"onnxruntime gives its version as {version!r}"
        raise BrokenRuntime(message, expected=expected, found=version, fix=INSTALL)
    if release < FLOOR:
        raise OldRuntime(
            f"onnxruntime {version} is too old: policies need {spell(FLOOR)} or newer",
            expected=expected,
            found=f"onnxruntime {version}",
            fix=INSTALL,
        )
    return release


def first_release_for(header: Header) -> Release | None:
    """The oldest usable release that opens these stamps, or None where no known one does."""
    return next((row for row in NEWEST_STAMPS if not _excess(header, row)), None)


def require_stamps(model: Model, version: str, *, installed: bool = True) -> None:
    release = require_floor(version)
    if release > LAST_KNOWN:
        return  # a newer runtime gets its chance to open the file
    if excess := _excess(model.header, release):
        first = first_release_for(model.header)
        needed = f"{spell(first)} or newer" if first else f"newer than {spell(LAST_KNOWN)}"
        stamps = " and ".join(f"{name} {found}" for name, found, _ in excess)
        limits = " and ".join(f"{name} {limit}" for name, _, limit in excess)
        raise StampFault(
            f"is stamped {stamps}, which needs onnxruntime {needed}, "
            + (f"but {version} is installed" if installed else f"not {version}"),
            expected=f"at most {limits}, for onnxruntime {version}",
            found=stamps,
            fix=f"upgrade onnxruntime ({needed}), or export again with at most {limits}",
            path=model.path,
        )


def stock_warning(header: Header) -> str | None:
    if not (excess := _excess(header, STOCK)):
        return None
    first = first_release_for(header)
    needed = spell(first) if first else f"newer than {spell(LAST_KNOWN)}"
    limits = " and ".join(f"{name} {limit}" for name, _, limit in excess)
    return (
        f"needs onnxruntime {needed}, but the stock robot has {spell(STOCK)}: "
        f"upgrade the robot's, or export again with at most {limits}"
    )


def _excess(header: Header, release: Release) -> list[tuple[str, int, int]]:
    """(name, found, limit) of each stamp that `release` does not open."""
    limits = NEWEST_STAMPS[max(row for row in NEWEST_STAMPS if row <= release)]
    opsets = header.opsets
    stamps = Stamps(header.ir_version, opsets.get(DEFAULT_DOMAIN, 0), opsets.get(_ML_DOMAIN, 0))
    rows = zip(_STAMP_NAMES, stamps, limits, strict=True)
    return [(name, found, limit) for name, found, limit in rows if found > limit]

"""Debian's packages for any suite and architecture, without root and without installing them.

apt does the work, in a state folder of its own, so it verifies the archive's signature and each
package's digest, and uses this machine's proxy settings.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from duckboard.errors import InstallationFault
from tools.host.cache import cached
from tools.host.programs import progress, require, run

SUITE = "trixie"  # Debian 13, as under Armbian
MIRROR_VARIABLE = "DUCKBOARD_DEBIAN_MIRROR"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_DEBIAN_RELEASE = re.compile(r"bullseye|bookworm|trixie|forky|(old)?stable|testing|unstable|sid")


class NoDebianArchive(InstallationFault):
    code = "tools.no_debian_archive"


class Package(Struct, frozen=True):
    name: str
    version: str
    sha256: str
    file: Path


def host_arch() -> str:
    """This machine's architecture, by Debian's name for it."""
    machine = os.uname().machine
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)


def mirror() -> str:
    """The Debian mirror that this machine's apt uses, unless the environment names another."""
    if chosen := os.environ.get(MIRROR_VARIABLE):
        return chosen
    listing = ("indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)")
    targets = [line.split() for line in run(require("apt-get", "apt"), *listing).splitlines()]
    # Other vendors name their suites after Debian's, but none of them has an `-updates` one.
    for suffix in ("-updates", ""):
        for release, uri in targets:
            if release.endswith(suffix) and _DEBIAN_RELEASE.fullmatch(release.removesuffix(suffix)):
                return uri
    raise NoDebianArchive(
        "apt's sources name no Debian mirror",
        expected="a source for a Debian release, such as bookworm or trixie",
        found=", ".join(sorted({release for release, _ in targets})) or "no sources",
        fix=f"set {MIRROR_VARIABLE} to the address of a Debian mirror",
    )


def download(
    names: Iterable[str], arch: str, *, suite: str = SUITE, dependencies: bool = False
) -> list[Package]:
    """Those packages, sorted by name; with `dependencies`, also all that they depend on.

    Debian's "essential" packages are implied by every other one, so name those that you need.
    The first download is kept: remove `build/cache/debian-*` to take Debian's newer builds.
    """
    wanted = sorted(names)

    def fetch(folder: Path) -> None:
        progress(f"downloading {', '.join(wanted[:3])} and the like from Debian {suite} ({arch})")
        with TemporaryDirectory(dir=folder) as state:
            config = _configure_apt(Path(state), suite, arch, archives=folder)
            verb = ("install", "--download-only", "--yes") if dependencies else ("download",)
            for step in (("update", "--error-on=any"), (*verb, *wanted)):
                run("apt-get", "--quiet", *step, env={"APT_CONFIG": str(config)}, cwd=folder)

    folder = cached(f"debian-{arch}", [suite, str(dependencies), *wanted], fetch)
    return sorted(map(_describe, folder.glob("*.deb")), key=lambda package: package.name)


def extract(packages: Sequence[Package], folder: Path) -> None:
    """Unpack into `folder`, running none of their scripts. `/bin` and its like lead to `/usr`."""
    for package in packages:
        run("dpkg-deb", "--extract", package.file, folder)
    for name in ("bin", "sbin", "lib", "lib64"):
        if (folder / "usr" / name).is_dir() and not os.path.lexists(folder / name):
            (folder / name).symlink_to(f"usr/{name}")


def _describe(file: Path) -> Package:
    name, version, _ = file.name.replace("%3a", ":").split("_")
    with file.open("rb") as content:
        return Package(name, version, hashlib.file_digest(content, "sha256").hexdigest(), file)


def _configure_apt(state: Path, suite: str, arch: str, archives: Path) -> Path:
    require("apt-get", "apt")
    if not KEYRING.exists():
        raise NoDebianArchive(
            "Debian's signing keys are not installed",
            expected=str(KEYRING),
            found="no such file",
            fix="sudo apt-get install debian-archive-keyring",
        )
    for folder in (state / "lists/partial", state / "empty", archives / "partial"):
        folder.mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {suite} main\n")
    # This machine's hooks would act on its own package cache, so only its network settings carry.
    network = [
        line
        for line in run("apt-config", "dump", "--no-empty", "Acquire").splitlines()
        if re.match(r"Acquire::(https?::|Check-|Retries|ForceIPv)", line)
    ]
    settings = {
        "APT::Architecture": arch,
        "APT::Architectures": arch,
        "APT::Install-Recommends": "false",
        "APT::Sandbox::User": "root",  # `_apt` may not be able to enter the checkout
        "Acquire::Languages": "none",
        "Dir::Cache": state,
        "Dir::Cache::archives": archives,
        "Dir::Etc::main": state / "status",
        "Dir::Etc::parts": state / "empty",
        "Dir::Etc::preferences": state / "status",
        "Dir::Etc::preferencesparts": state / "empty",
        "Dir::Etc::sourcelist": state / "sources.list",
        "Dir::Etc::sourceparts": state / "empty",
        "Dir::State": state,
        "Dir::State::status": state / "status",
    }
    config = state / "apt.conf"
    config.write_text("\n".join([*network, *(f'{k} "{v}";' for k, v in settings.items()), ""]))
    return config

"""How large the ARM64 bundle is."""

from tools.bench.programs import MB
from tools.bench.rows import Row
from tools.bundle.build import cached_bundle, unpacked_bundle


def measure_size() -> list[Row]:
    packed = cached_bundle("arm64").stat().st_size
    files = (path for path in unpacked_bundle("arm64").rglob("*") if path.is_file())
    unpacked = sum(path.stat().st_size for path in files)
    return [
        Row("gzipped", "ARM64 bundle, gzipped", "MB", [packed / MB], plus=60),
        Row("unpacked", "ARM64 bundle, unpacked", "MB", [unpacked / MB], plus=185),
    ]

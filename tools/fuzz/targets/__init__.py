"""One module for each parser, with `seeds()`, `check(data)`, `WORDS` and `MAX_BYTES`.

`check` raises where a property does not hold. It needs no fuzzer, so a test can call it. A module
may also have `mutate`, where plain changes to the bytes would not get past the first check.
"""

PARSERS = (
    "header",
    "graph",
    "figures",
    "selftest",
    "backup",
    "keys",
    "redaction",
    "manifest",
    "config",
    "socket",
    "imu",
    "recording",
    "calibration",
    "vetbook",
    "history",
    "known_files",
    "report",
    "fit",
)

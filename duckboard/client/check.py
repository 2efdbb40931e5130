"""The gate, as one function."""

import os
from pathlib import Path

from duckboard.policy.gate import DEFAULT_TIMEOUT_S, Gate
from duckboard.policy.verdict import Verdict


def check_policy(
    path: str | os.PathLike[str], *, run: bool = True, timeout_s: float = DEFAULT_TIMEOUT_S
) -> Verdict:
    """Examine one policy file in a throwaway process, as `duckboard check --run` does.

    A file that the robot would not load raises a `Fault`.
    """
    with Gate(timeout_s) as gate:
        return gate.validate(Path(path), run=run)

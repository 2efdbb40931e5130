"""The process that atheris takes over: `python -m tools.fuzz.engine PARSER LIBFUZZER_ARGS...`."""

import importlib
import logging
import sys
import time

import atheris

# Counted in CPU time, so that a busy machine finds nothing that an idle one would not.
_SLOWEST_INPUT_S = 5


def main() -> None:
    logging.getLogger("duckboard").setLevel(logging.ERROR)  # or each input would add to the log
    with atheris.instrument_imports(include=["duckboard"]):
        target = importlib.import_module(f"tools.fuzz.targets.{sys.argv.pop(1)}")

    def check(data: bytes) -> None:
        start = time.process_time()
        target.check(data)
        assert time.process_time() - start < _SLOWEST_INPUT_S, "this input is too slow"

    def mutate(data: bytes, max_size: int, seed: int) -> object:
        return target.mutate(atheris.Mutate, data, max_size, seed)

    atheris.Setup(sys.argv, check, **{"custom_mutator": mutate} if "mutate" in vars(target) else {})
    atheris.Fuzz()


main()

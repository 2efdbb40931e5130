import os
import time
from pathlib import Path

import click

from duckboard.cli.output import echo
from duckboard.robot import CONTROL_HZ

_REPORT_ROUNDS = 25


@click.command()
@click.option("--rounds", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="By default, the weights that the project ships.",
)
def command(rounds: int, seed: int, output: Path | None) -> None:
    """Train the practice gait from nothing, on the twin. It takes about 16 minutes.

    Until it ends, the latest weights are in OUTPUT.partial.
    """
    # Threads would round differently for each number of cores. This must precede NumPy's import.
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    import numpy as np

    from duckboard.policy import practice
    from tools.gait.ppo import ROUND_TICKS, Trainer

    output = output or Path(practice.__file__).with_name(practice.WEIGHTS_FILE)
    if not output.parent.is_dir():
        raise click.BadParameter(f"there is no folder {output.parent}", param_hint="--output")
    trainer, partial = Trainer(seed), output.with_name(f"{output.name}.partial")
    for done, tally in enumerate(trainer.train(rounds), 1):
        if done % _REPORT_ROUNDS == 0 or done == rounds:
            echo(
                f"round {done} of {rounds}: reward {tally.reward / ROUND_TICKS:.2f} a tick, "
                f"{tally.falls} falls in {ROUND_TICKS / CONTROL_HZ:.0f} s, "
                f"after {time.process_time():.0f} CPU-seconds"
            )
            with partial.open("wb") as file:
                np.save(file, trainer.actor.weights)
    partial.replace(output)
    echo(f"wrote {output}")

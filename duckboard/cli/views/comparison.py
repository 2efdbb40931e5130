"""Prints how a policy's answers compare with those of a recording."""

from duckboard.cli.output import echo
from duckboard.replay.replay import TOLERANCE, Comparison
from duckboard.replay.replay_summary import FIGURES, comparison_json


def echo_comparison(comparison: Comparison) -> None:
    summary = comparison_json(comparison)
    if not comparison.same_policy:
        who = "all steps" if comparison.all_steps else "another policy"
        echo(f"{who}: how it answers what the robot saw, previous actions included")
    else:
        outcome = "reproduced" if comparison.reproduced else "NOT reproduced"
        largest = summary["max_difference"] or 0
        echo(f"{outcome}: the same policy, at most {largest:.2g} off (tolerance {TOLERANCE:g})")
    for network in summary["networks"]:
        difference = f"rms difference {network['rms_difference']:.3g}"
        echo(f"  {network['label']}: {network['steps']} steps, {difference}")
    if comparison.unknown_state:
        echo(f"  {comparison.unknown_state} earlier steps are left out: their state is not known")
    if summary["failed_on_robot"] or summary["failures"]:
        here = len(summary["failures"])
        echo(f"  failed steps: {summary['failed_on_robot']} on the robot, {here} here")
    for failure in summary["failures"][:1]:
        echo(f"  the first here, at {failure['at_s']:.2f} s: {failure['message']}")
    if comparison.reproduced:
        return
    headings = ("mean then", "mean now", "rms diff", "max diff", "at, s")
    echo(f"  {'raw action':<16}" + "".join(f"{heading:>11}" for heading in headings))
    for joint in summary["joints"]:
        echo(f"  {joint['joint']:<16}" + "".join(f" {joint[name]:10.3f}" for name in FIGURES))
    if comparison.same_policy:
        echo("fix: use the onnxruntime that the robot has, and look for random operators")

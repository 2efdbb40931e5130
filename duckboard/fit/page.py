"""The page for a recording, with what a fit found and the fitted twin as a ghost."""

from duckboard.bodies.twin.figures import JOINTS, SOUND
from duckboard.fit.ghost import ghost
from duckboard.fit.result import Estimate, Fit, to_uncertainty
from duckboard.pages.playback import JOINTS_IN_PAIRS
from duckboard.pages.recording import page_values
from duckboard.pages.templates import render
from duckboard.recording.file import Recording


def fit_page(name: str, recording: Recording, fit: Fit, blame: str | None = None) -> str:
    """`blame` says whose fault the recording's fall was."""
    replayed = ghost(recording, fit.figures) if fit.fitted else None
    suspects = {finding.joint for finding in fit.findings if finding.joint}
    of_joints = {(each.joint, each.figure): _text(each) for each in fit.estimates if each.joint}
    return render(
        "fit.html",
        **page_values(name, recording, replayed, suspects),
        fit=fit,
        blame=blame,
        joints=[joint for joint in JOINTS_IN_PAIRS if joint in JOINTS],
        sound={figure: getattr(SOUND, figure) for _, figure in of_joints},
        of_joints=of_joints,
        of_robot={each.figure: _text(each) for each in fit.estimates if not each.joint},
    )


def _text(estimate: Estimate) -> str:
    numbers = (estimate.value, estimate.uncertainty)
    return " ± ".join(to_uncertainty(number, estimate.uncertainty) for number in numbers)

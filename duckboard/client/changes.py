"""Asks the agent for a change of policies, and follows it to its end."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import structs

from duckboard.client.errors import Refused, UnknownMethod
from duckboard.client.robot import Robot
from duckboard.client.swaps import Swap, await_swap
from duckboard.config.settings import SLOTS, PolicySettings
from duckboard.errors import Blame, Fault, RobotFault
from duckboard.model.declarations import contradictions, read_declared, refusal
from duckboard.model.errors import PolicyFault
from duckboard.model.file import read_model
from duckboard.model.manifest import read_manifest
from duckboard.protocol.answers import ACCEPTED, FaultReport, Intent
from duckboard.protocol.changes import ChangeReport, Replaced, SlotHistory, Ticket
from duckboard.protocol.policies import Slot
from duckboard.slots.plan import Choice, plan_slots
from duckboard.slots.tuning import UNTUNED, SlotTuning

# With no sign of progress. A trial on the board, or a skill that must end first, takes a while.
_LONGEST_SILENCE_S = 300
_POLL_S = 0.05


class Reported(Fault):
    """A fault that the agent met after it had accepted a change, with its own code and blame."""

    def __init__(self, message: str, report: FaultReport) -> None:
        super().__init__(message, expected=report.expected, found=report.found, fix=report.fix)
        blame = next((each for each in Blame if each == report.blame), Blame.FILE)
        vars(self).update(code=report.code, blame=blame)


def follow(robot: Robot, ticket: Ticket, tell: Callable[[str], None]) -> Swap:
    """Raises unless what was asked for runs. `tell` hears the progress, again and again."""
    progress, deadline = None, 0.0
    while not (report := robot.call(ChangeReport, "duckboard.change", change=ticket.change)).ended:
        if report.progress != progress:
            progress, deadline = report.progress, time.monotonic() + _LONGEST_SILENCE_S
        elif time.monotonic() > deadline:
            raise RobotFault(
                f"the change was accepted, but has not moved on for {_LONGEST_SILENCE_S} s",
                expected="a swap",
                found=report.progress,
                fix="see `duckboard status`: a stalled loop takes no new policy",
            )
        tell(report.progress)
        time.sleep(_POLL_S)
    if fault := report.fault:
        raise _failure(fault, report.slots)
    health = robot.health()
    return Swap(
        changed=not report.reason,
        reason=report.reason,
        unhealthy=health.reason if health.unhealthy else None,
        slots=report.slots,
        warnings=report.warnings,
    )


def ask_to_load(
    robot: Robot,
    slot: str | None,
    path: str | None,
    source: str | None = None,
    tuning: SlotTuning = UNTUNED,
    *,
    trial: bool = True,
    allow_mismatch: bool = False,
) -> Intent:
    """A Ticket; from robotd, which cannot tune, a plain Intent."""
    try:
        terms = {"source": source, "trial": trial, "allow_mismatch": allow_mismatch or None}
        return robot.call(Ticket, "duckboard.load", slot=slot, path=path, **terms, **tuning.given)
    except UnknownMethod:
        if tuning.given:
            raise needs_agent("tuning for one slot") from None
        return robot.ask("robot.loadPolicy", slot=slot, path=path)


def refuse_contradictions(
    robot: Robot, role: str, file: Path, action_scale: float | None = None
) -> None:
    """For robotd, which would run the file unread. Its config is taken to be the default."""
    if robot.hello().daemon == "duckboard":
        return
    try:
        declared = read_declared(read_model(file), read_manifest(file.parent, only=file.name))
    except PolicyFault:
        return  # the file is only on the robot, or robotd refuses it too
    plan = plan_slots(
        PolicySettings(mode="roller" if robot.policies().mode == "roller" else "walk")
    )
    use = plan.use(role, Choice(file))
    use = structs.replace(use, action_scale=action_scale or use.action_scale)
    if fault := refusal(contradictions(declared, use), file):
        raise fault


def await_load(
    robot: Robot, slot: str | None, path: str | None, answer: Intent, tell: Callable[[str], None]
) -> Swap:
    if isinstance(answer, Ticket):
        return follow(robot, answer, tell)
    return await_swap(robot, [slot] if slot else SLOTS, path, answer)


def undo(robot: Robot, slot: str, tell: Callable[[str], None]) -> Swap:
    try:
        return follow(robot, robot.call(Ticket, "duckboard.undo", slot=slot), tell)
    except UnknownMethod:
        raise needs_agent("undo") from None


def history(robot: Robot) -> SlotHistory:
    try:
        return robot.call(SlotHistory, "duckboard.history")
    except UnknownMethod:
        raise needs_agent("history") from None


def needs_agent(what: str) -> Refused:
    return Refused(
        f"the daemon on this robot has no {what}",
        expected="duckboard's agent, 0.2 or newer",
        found="robotd, or an older agent",
        fix="install this release there and let it take over; `load` and `reset` work without",
    )


def reload(robot: Robot, tell: Callable[[str], None]) -> Swap:
    """Raises if the reload failed, or left a slot with an error."""
    try:
        follow(robot, robot.call(Ticket, "duckboard.reload"), tell)
    except UnknownMethod:
        robot.reload_policies()
    swap = await_swap(robot, (), None, ACCEPTED)
    policies, status = robot.policies(), robot.status()
    errors = [policies.change_error] if policies.change_error else []
    errors += [f"{slot.slot}: {slot.error}" for slot in policies.slots if slot.error]
    skills = [each for each in status.skills if not policies.slot(each.name)] if status else []
    errors += [f"skill {skill.name}: {skill.error}" for skill in skills if skill.error]
    if found := "; ".join(errors):
        raise Fault(
            f"not everything was reloaded: {found}",
            expected="a config and files that all load",
            found=found,
            fix="mend that, and reload again; `duckboard check` tries it without the robot",
        )
    return Swap(changed=True, reason=None, unhealthy=swap.unhealthy, slots=policies.slots)


def _failure(report: FaultReport, slots: Sequence[Slot]) -> Fault:
    message = f"{report.path}: {report.message}" if report.path else report.message
    if len(slots) == 1 and report.code != Replaced.code:
        (slot,) = slots
        message = f"{slot.slot} did not load, and still runs {slot.path or 'nothing'}; {message}"
    return Reported(message, report)

"""Signs that a model with the right shapes was trained, or exported, for something else."""

from itertools import zip_longest

from duckboard.errors import Notice
from duckboard.model.header import Header
from duckboard.robot import HOME_POSE, JOINT_NAMES, MOUTH, POLICY_JOINTS

JOINT_ORDER = tuple(JOINT_NAMES[joint] for joint in POLICY_JOINTS)
HOME = tuple(HOME_POSE[joint] for joint in POLICY_JOINTS)
_HOME_TOLERANCE_RAD = 0.001  # exporters round to three decimals


def joint_order_difference(header: Header) -> str | None:
    """The first joint that the metadata puts elsewhere. None where it agrees or is silent."""
    if names := _per_joint(header, "joint_names"):
        for index, (found, expected) in enumerate(zip_longest(names, JOINT_ORDER)):
            if found is None or found.lower() != expected:
                found = "missing" if found is None else found[:60]
                return f"joint {index} is {found}, expected {expected or 'no more joints'}"
    return None


def training_warnings(header: Header, recurrent: bool) -> list[Notice]:
    warnings = []
    if difference := joint_order_difference(header):
        text = f"trained with another joint order, so the robot may thrash: {difference}"
        warnings.append(Notice("policy.joint_order", text))
    elif difference := _home_difference(header):
        text = f"trained with another home pose, so the robot may thrash: {difference}"
        warnings.append(Notice("policy.home_pose", text))
    keys = {"joint order": "joint_names", "home pose": "default_joint_pos"}
    if absent := {what: key for what, key in keys.items() if not listed(header, key)}:
        text = (
            f"{' and '.join(absent)} not verified: "
            f"the model's metadata has no {' or '.join(absent.values())}"
        )
        warnings.append(Notice("policy.unverified", text))
    if not recurrent and (cells := sorted(header.operators & {"LSTM", "GRU", "RNN"})):
        text = (
            f"its {cells[0]} has no state ports, so it forgets everything at each step: "
            "export it with h_in, c_in, h_out and c_out"
        )
        warnings.append(Notice("policy.stateless", text))
    return warnings


def _home_difference(header: Header) -> str | None:
    if not (angles := _per_joint(header, "default_joint_pos")):
        return None
    if len(angles) != len(HOME):
        return f"it has {len(angles)} angles, expected {len(HOME)}"
    for name, angle, home in zip(JOINT_ORDER, angles, HOME, strict=True):
        try:
            agrees = abs(float(angle) - home) <= _HOME_TOLERANCE_RAD
        except ValueError:
            agrees = False
        if not agrees:
            return f"{name} is {angle[:20]} rad, expected {home:.3f}"
    return None


def listed(header: Header, key: str) -> list[str]:
    """The values of `a,b`, or of a list as Python or JSON prints it."""
    words = (word.strip(" \t\r\n[]'\"") for word in header.metadata.get(key, "").split(","))
    return [word for word in words if word]


def _per_joint(header: Header, key: str) -> list[str]:
    """Without the values of the mouth and of passive joints, which no policy drives."""
    values, names = listed(header, key), listed(header, "joint_names")
    if len(values) == len(names):
        passive = [name.lower().startswith("passive_") for name in names]
        values = [value for value, skip in zip(values, passive, strict=True) if not skip]
    lists_the_mouth = key != "joint_names" or JOINT_NAMES[MOUTH] in values[MOUTH : MOUTH + 1]
    if len(values) == len(JOINT_NAMES) and lists_the_mouth:
        del values[MOUTH]
    return values

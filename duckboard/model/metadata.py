"""A model's metadata as exporters write it, and what it says of the joints."""

import re
from collections.abc import Mapping
from itertools import zip_longest

from duckboard.errors import Notice
from duckboard.model.header import Header
from duckboard.robot import HOME_POSE, JOINT_NAMES, MOUTH, POLICY_JOINTS

Metadata = Mapping[str, str]
JOINT_ORDER = tuple(JOINT_NAMES[joint] for joint in POLICY_JOINTS)
HOME = tuple(HOME_POSE[joint] for joint in POLICY_JOINTS)
_HOME_TOLERANCE_RAD = 0.01  # exporters and people round to two or three decimals


def listed(metadata: Metadata, key: str) -> list[str]:
    """The values of `a,b`, of mjlab's `a,b;c`, or of a list as Python, numpy or JSON prints it."""
    text = metadata.get(key, "")
    words = re.split("[,;]" if re.search("[,;]", text) else r"\s", text)
    return list(filter(None, (word.strip(" \t\r\n[]()'\"") for word in words)))


def numbers(words: list[str]) -> list[float]:
    """Empty unless every word is a number."""
    try:
        return [float(word) for word in words]
    except ValueError:
        return []


def per_joint(metadata: Metadata, key: str) -> list[str]:
    """Without the values of the mouth and of passive joints, which no policy drives."""
    values, names = listed(metadata, key), _joint_names(metadata)
    if len(values) == len(names):
        # Beside all of ours, a joint that we do not know is not driven either.
        whole = set(JOINT_ORDER) <= set(names)
        values = [
            value
            for value, name in zip(values, names, strict=True)
            if name in JOINT_ORDER or not (whole or name.startswith("passive_"))
        ]
    lists_the_mouth = key != "joint_names" or values[MOUTH : MOUTH + 1] == [JOINT_NAMES[MOUTH]]
    if len(values) == len(JOINT_NAMES) and lists_the_mouth:
        del values[MOUTH]
    return values


def joint_order_difference(metadata: Metadata) -> str | None:
    """The first joint that the metadata puts elsewhere. None where it agrees or is silent."""
    names = [_plain(name) for name in per_joint(metadata, "joint_names")]
    if not set(names) & set(JOINT_ORDER):
        return None
    too_few, order = len(names) < len(JOINT_ORDER), JOINT_ORDER
    if len(names) > len(order):
        # Some are not driven, so only the order among those that we know says anything.
        names = [name for name in names if name in order]
        order = tuple(name for name in order if name in names)
    for index, (found, expected) in enumerate(zip_longest(names, order)):
        if found != expected and (found in JOINT_NAMES or too_few):
            found = found[:60] if found else "missing"
            return f"joint {index} is {found}, expected {expected or 'no more joints'}"
    return None


def home_difference(metadata: Metadata) -> str | None:
    angles = numbers(per_joint(metadata, "default_joint_pos"))
    # More angles may be those of passive joints, which only their names would tell apart.
    if not angles or len(angles) > len(HOME):
        return None
    if len(angles) < len(HOME):
        return f"it has {len(angles)} angles, expected {len(HOME)}"
    for name, angle, home in zip(JOINT_ORDER, angles, HOME, strict=True):
        if not abs(angle - home) <= _HOME_TOLERANCE_RAD:
            return f"{name} is {angle:.3f} rad, expected {home:.3f}"
    return None


def export_warnings(header: Header, recurrent: bool) -> list[Notice]:
    warnings, metadata = [], header.metadata
    verified = {
        ("joint order", "joint_names"): set(JOINT_ORDER) <= set(_joint_names(metadata))
        or joint_order_difference(metadata),
        ("home pose", "default_joint_pos"): home_difference(metadata)
        or len(numbers(per_joint(metadata, "default_joint_pos"))) == len(HOME),
    }
    if absent := dict(subject for subject, known in verified.items() if not known):
        ours = " that we can read" if metadata.keys() & absent.values() else ""
        text = (
            f"{' and '.join(absent)} not verified: "
            f"the model's metadata has no {' or '.join(absent.values())}{ours}"
        )
        warnings.append(Notice("policy.unverified", text))
    if not recurrent and (cells := sorted(header.operators & {"LSTM", "GRU", "RNN"})):
        text = (
            f"its {cells[0]} has no state ports, so it forgets everything at each step: "
            "export it with h_in, c_in, h_out and c_out"
        )
        warnings.append(Notice("policy.stateless", text))
    return warnings


def _joint_names(metadata: Metadata) -> list[str]:
    return [_plain(name) for name in listed(metadata, "joint_names")]


def _plain(name: str) -> str:
    """`robot/Left_Knee_joint` is `left_knee`."""
    return name.lower().rpartition("/")[2].removesuffix("_joint")

import pytest
from msgspec.structs import replace

from duckboard import robot
from duckboard.config.settings import SelftestSettings
from duckboard.servos.record import Measures
from duckboard.servos.wear import Comparison

SOUND = Measures(
    travel_rad=0.4, peak_ma=350, friction_ma=30, load_ma=50, strength=1, backlash_deg=1.5
)


def findings(**changes):
    joints = {joint: replace(SOUND, **changes.get(joint, {})) for joint in robot.JOINT_NAMES}
    found = map(Comparison(SelftestSettings(), joints, {}).judge, robot.SERVO_IDS)
    return [(each.id, each.joint) for each in found if each]


@pytest.mark.parametrize(
    ("kind", "wear"), [("friction", {"friction_ma": 160}), ("backlash", {"backlash_deg": 6})]
)
def test_a_worn_joint_that_seems_strong_does_not_make_its_mirror_weak(kind, wear):
    worn = {"strength": 1.28, **wear}
    assert findings(left_knee={"strength": 0.84}, right_knee=worn) == [(kind, "right_knee")]
    assert ("weak", "left_knee") in findings(left_knee={"strength": 0.6}, right_knee=worn)


def test_a_sound_mirror_gauges_a_joint():
    found = findings(left_knee={"strength": 0.84}, right_knee={"strength": 1.28})
    assert found == [("weak", "left_knee")]

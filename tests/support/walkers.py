"""Robots with a known fault, or with none, and the real agent's recording of each one's walk."""

import contextlib
import math
from random import Random

import numpy as np
from msgspec.structs import replace

from duckboard.bodies.choose import make_body
from duckboard.bodies.twin.body import TwinBody
from duckboard.bodies.twin.figures import JOINTS, TRAINED_RANGES, Figures
from duckboard.bodies.twin.physics import Twin
from duckboard.recording.file import load_recording
from duckboard.robot.kinematics import from_angles, multiply, rotate
from duckboard.robot.links import STANDING_HEIGHT
from duckboard.servos.wear import may_have_metal_gears
from tests.support.policy_sets import only_walk
from tests.support.recordings import record
from tests.support.rig import Rig
from tests.support.simulator import simulator

LEGS = [joint for joint in JOINTS if joint.startswith(("left", "right"))]
FAULTS = {"weak": 0.6, "friction": 0.05, "offset": 0.12, "backlash": 6, "imu_tilt": 8, "delay": 45}
_UNIT_KEYS = {
    "weak": "strength",
    "friction": "friction_nm",
    "offset": "offset_rad",
    "backlash": "play_deg",
}
_TWISTS = [(0.3, 0, 0), (0.3, 0, 0.6), (0.3, 0, -0.6), (-0.3, 0, 0), (0, 0, 1), (0, 0, -1)]
_TWISTS += [(0, 0.2, 0), (0, -0.2, 0), (0, 0, 0)]
_LOWEST_VOLTS = 6.7  # the agent ends the walk at an empty battery


def walk(folder, body, policy, seed=0, seconds=30):
    """Straight ahead for every third seed, and otherwise a tour. A fall ends it."""
    random = Random(seed)
    rig = Rig(folder, only_walk(policy), body=body)
    body.clock = rig
    rig.enable()
    for second in range(seconds):
        if second % 3 == 0:
            vx, vy, vyaw = random.choice(_TWISTS) if second and seed % 3 else _TWISTS[0]
        if rig.labels(50, vx=vx, vy=vy, vyaw=vyaw)[-1] != "walk" or rig.controller.falls.fallen:
            break
    return load_recording(record(rig))


def walk_on_judge(shared, folder, unit, seed):
    policy = shared / "trained" / ("walk.onnx" if seed % 4 else "walk_earlier.onnx")
    with simulator(shared, unit=unit) as duck, contextlib.closing(make_body(duck.body)) as body:
        return walk(folder, body, policy, seed)


def sound_figures(seed):
    random = Random(seed)
    volts = random.uniform(_LOWEST_VOLTS, TRAINED_RANGES["volts"][1])
    return replace(Figures.draw(random), volts=volts)


def unit_for_judge(seed, fault=None, size=None):
    """The judge's `--unit`, spread as in training, and the joint that has the fault."""
    figures, random = sound_figures(seed), Random(-seed)
    whole = "delay_ms", "volts", "floor_friction", "trunk_extra_g", "imu_roll_deg", "imu_pitch_deg"
    unit = {name: getattr(figures, name) for name in whole} | {
        "offset_rad": {joint: figures.joint(joint).offset_rad for joint in JOINTS},
        # It has no factor of friction, so these stand for training's tenth either way.
        "strength": {joint: random.uniform(0.96, 1.04) for joint in JOINTS},
        "friction_nm": {joint: random.uniform(0, 0.004) for joint in JOINTS},
        "play_deg": {},
    }
    size, towards = size or FAULTS.get(fault), random.uniform(0, math.tau)
    if fault in _UNIT_KEYS:
        joint = random.choice(LEGS)
        unit[_UNIT_KEYS[fault]][joint] = size * (random.choice((-1, 1)) if fault == "offset" else 1)
        return unit, joint
    if fault == "imu_tilt":
        unit |= {
            "imu_roll_deg": size * math.cos(towards),
            "imu_pitch_deg": size * math.sin(towards),
        }
    elif fault == "delay":
        unit["delay_ms"] = size
    return unit, None


class OddBody(TwinBody):
    """A twin that differs from the one that is fitted. Each oddity is a method's name."""

    def __init__(self, figures, *oddities, seed=0):
        super().__init__(Twin(figures))
        self._random, self._ticks = Random(seed), 0
        self._before_write, self._after_read = [], []
        self._field = lambda name: self.twin.flock.batch.expand(name)[0]
        for oddity in oddities:
            getattr(self, oddity)()

    def read(self, sample):
        super().read(sample)
        for spoil in self._after_read:
            spoil(sample)

    def write(self, targets):
        self._ticks += not self.twin.held
        for disturb in self._before_write:
            disturb()
        super().write(targets)

    def _with(self, joints, **changes):
        for joint in joints:
            self.twin.figures = self.twin.figures.with_joint(joint, **changes)

    def real_servos(self):
        self.twin.figures = replace(self.twin.figures, stiffness=0.75, rotor_inertia=1.2)
        self._with(JOINTS, backlash_deg=1.6)

    def metal_gears(self):
        self._with(filter(may_have_metal_gears, JOINTS), gear_friction=1.6)

    def heavy_and_slippery(self):
        self.twin.figures = replace(self.twin.figures, trunk_extra_g=120, floor_friction=0.45)

    def shifted_masses(self):
        for centre in self._field("body_ipos")[2:]:
            centre += [self._random.uniform(-0.004, 0.004) for _ in range(3)]
        self._field("body_mass")[2:] *= [self._random.uniform(0.9, 1.15) for _ in JOINTS]

    def other_lengths(self):
        for position in self._field("body_pos")[2:]:
            position += [self._random.uniform(-0.0007, 0.0007) for _ in range(3)]

    def soft_floor(self):
        self._field("geom_solref")[:] = 0.045, 1.2

    def sloping_floor(self):
        towards, slope = self._random.uniform(0, math.tau), math.radians(3)
        turn = from_angles(slope * math.cos(towards), slope * math.sin(towards))
        self._field("opt.gravity")[:] = rotate(turn, (0, 0, -9.81))
        w, x, y, z = turn

        def by_true_gravity(sample):
            sample.quat[:] = a, b, c, d = multiply((w, -x, -y, -z), sample.quat.tolist())
            sample.gravity[:] = rotate((a, -b, -c, -d), (0, 0, -1))

        self._after_read.append(by_true_gravity)

    def late_ticks(self, shown=True):
        def come_late():
            if self._random.random() < 1 / 15:
                steps = self._random.randint(1, 4)
                self.twin.advance(steps)
                self.clock.now += shown * steps * self.twin.step_s

        self._before_write.append(come_late)

    def unseen_late_ticks(self):
        self.late_ticks(shown=False)

    def poor_imu(self):
        """Turned about the vertical, with a gyro that is off, and the bus's median of three."""
        turn, last = from_angles(yaw=math.radians(3)), []
        w, x, y, z = turn

        def spoil(sample):
            sample.quat[:] = multiply(sample.quat.tolist(), (w, -x, -y, -z))
            gyro, gravity = (rotate(turn, part.tolist()) for part in (sample.gyro, sample.gravity))
            last.append([*(np.multiply(gyro, 1.04) + 0.02), *gravity])
            sample.gyro[:], sample.gravity[:] = np.split(np.median(last[-3:], axis=0), 2)

        self.twin.flock.imu_lag_steps = 1
        self._after_read.append(spoil)

    def pushed_and_lifted(self):
        hand = self.twin.flock.batch.bind("qfrc_applied")[0, self.twin.flock.model.trunk_dofs]

        def handle():
            if self._ticks % 230 == 229:
                self.twin.push(*(self._random.uniform(-0.2, 0.2) for _ in range(2)))
            hand[:] = 0
            if 500 < self._ticks < 560:
                # A hand keeps the trunk upright, and sets it down gently.
                height = STANDING_HEIGHT + 0.04 * math.sin((self._ticks - 500) / 60 * math.pi)
                w, x, y, z = self.twin.trunk[3:].tolist()
                up = rotate((w, -x, -y, -z), (0, 0, 1))
                hand[:3] = -10 * self.twin.trunk_velocity[:3]
                hand[2] += 7 + 200 * (height - self.twin.trunk[2])
                hand[3:] = np.cross((0, 0, 2), up) - 0.04 * self.twin.trunk_velocity[3:]

        self._before_write.append(handle)


ODDITIES = [
    ("shifted_masses",),
    ("soft_floor",),
    ("sloping_floor",),
    ("late_ticks",),
    ("unseen_late_ticks", "other_lengths"),
    ("real_servos", "shifted_masses"),
    ("metal_gears", "soft_floor"),
    ("heavy_and_slippery", "late_ticks"),
    ("poor_imu", "other_lengths"),
    ("pushed_and_lifted", "shifted_masses"),
]

"""A MuJoCo model of the robot, built from the link table or from an author's own file."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckboard.bodies.body import Floats
from duckboard.bodies.twin import servo
from duckboard.bodies.twin.engine import engine
from duckboard.bodies.twin.figures import JOINTS
from duckboard.errors import Fault
from duckboard.robot import links

LONGEST_STEP_S = 0.005
# The last of a model's sensors: the load on each joint, then the gyro, gravity and the quaternion.
LOADS, IMU_READINGS = slice(-10 - len(JOINTS), -10), slice(-10, None)
# What is added to a model is named so that it meets none of an author's names.
_IMU, _DOWN, _FLOOR = "duckboard/imu", "duckboard/down", "duckboard/floor"
_WIDEST_PLAY_RAD = math.radians(30)


class TwinModelFault(Fault):
    code = "twin_model"


class Model:
    """The compiled model, and where the robot's parts are in its arrays.

    Each joint is two hinges in series: the gear, which the motor turns, and the backlash's play.
    """

    def __init__(self, file: Path | None = None) -> None:
        self.file = file
        self.compiled = compiled = _compile(file)
        gears = [compiled.joint(name).id for name in JOINTS]
        plays = [_play_of(compiled, name) for name in JOINTS]
        self.gear_joints, self.play_joints = gears, plays
        self.gear_qpos, self.play_qpos = (_index(compiled.jnt_qposadr[j]) for j in (gears, plays))
        self.gear_dofs, self.play_dofs = (_index(compiled.jnt_dofadr[j]) for j in (gears, plays))
        self.motors = slice(-len(JOINTS), None)
        self.imu = compiled.site(_IMU).id
        self.trunk = compiled.site_bodyid[self.imu]
        self.head = compiled.joint("head_roll").bodyid[0]
        free = compiled.joint(compiled.body_jntadr[self.trunk])
        self.trunk_qpos = slice(free.qposadr[0], free.qposadr[0] + 7)
        self.trunk_dofs = slice(free.dofadr[0], free.dofadr[0] + 6)

    def posed(self, angles: Floats, quat: Sequence[float] = links.IDENTITY) -> Any:
        """An MjData with its kinematics done, and the trunk at the origin."""
        data = engine().MjData(self.compiled)
        data.qpos[self.gear_qpos], data.qpos[self.trunk_qpos] = angles, (0, 0, 0, *quat)
        engine().mj_kinematics(self.compiled, data)
        return data

    def touching_height(self, angles: Floats, quat: Sequence[float]) -> float:
        """Of the trunk, when the robot in this pose just meets the floor."""
        compiled, data = self.compiled, self.posed(angles, quat)
        low, high = -1.0, 1.0
        for _ in range(16):
            data.qpos[self.trunk_qpos][2] = middle = (low + high) / 2
            engine().mj_fwdPosition(compiled, data)
            bodies = compiled.geom_bodyid[data.contact.geom]
            ours = compiled.body_rootid[bodies] == self.trunk
            fixed = compiled.body_weldid[bodies] == 0
            touches = (ours.any(axis=1) & fixed.any(axis=1)).any()
            low, high = (middle, high) if touches else (low, middle)
        if low == -1.0 or high == 1.0:
            raise self._fault("cannot stand", "no height within 1 m at which it meets the floor")
        return high

    def blow_up(self) -> TwinModelFault:
        return self._fault("blew up", "accelerations that are huge or not finite")

    def _fault(self, what: str, found: str) -> TwinModelFault:
        return TwinModelFault(
            f"the simulated robot {what}: {found}",
            expected="a model that stands on a floor and steps stably",
            found=found,
            fix="check the model's contact shapes, masses, armature and time step",
            path=self.file,
        )


def _index(places: NDArray[np.intp]) -> slice | NDArray[np.intp]:
    """A slice where they are evenly spaced, since that is read with no copy."""
    step = places[1] - places[0]
    even = step > 0 and (np.diff(places) == step).all()
    return slice(int(places[0]), int(places[-1]) + 1, int(step)) if even else places


def _compile(file: Path | None) -> Any:
    if file is None:
        return _equip(_from_table())
    try:
        if not file.is_file():
            raise ValueError("there is no such file")
        spec = engine().MjSpec.from_file(str(file))
        _check(spec.compile(), file)
        return _equip(spec)
    except (ValueError, OSError, engine().FatalError) as error:
        reason = " ".join(str(error).split())[:300]
        raise TwinModelFault(
            f"MuJoCo cannot load this model: {reason}",
            expected="an MJCF file (.xml), with the meshes and files that it names beside it",
            found=reason,
            fix="mend the file until MuJoCo's own viewer opens it, or leave out --model",
            path=file,
        ) from error


def _from_table() -> Any:
    mujoco = engine()
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.option.timestep = LONGEST_STEP_S
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    bodies: dict[str | None, Any] = {None: spec.worldbody}
    for name, link in links.LINKS.items():
        body = bodies[name] = bodies[link.parent].add_body(
            name=name,
            pos=link.position,
            quat=link.quat,
            mass=link.mass,
            ipos=link.centre,
            fullinertia=link.inertia,
            explicitinertial=True,
        )
        if link.parent is None:
            body.add_freejoint()
            continue
        body.add_joint(name=name, axis=(0, 0, 1), range=link.travel)
    for name, mount in links.FRAMES.items():
        bodies[mount.link].add_site(name=name, pos=mount.position, quat=mount.quat)
    # The shapes are too rough to collide with each other: they touch only the floor.
    floor_only = {"contype": 0, "conaffinity": 1}
    for shape in links.SHAPES:
        kind = getattr(mujoco.mjtGeom, f"mjGEOM_{shape.kind.upper()}")
        geom, centre = bodies[shape.on].add_geom(type=kind, **floor_only), np.array(shape.centre)
        if shape.kind == "capsule":
            geom.fromto = [*(centre - shape.size), *(centre + shape.size)]
            geom.size = shape.radius, 0, 0
        else:
            geom.pos, geom.size = centre, shape.size
    for foot, corners in links.SOLES.items():
        mount = links.FRAMES[foot]
        spec.add_mesh(name=foot, uservert=np.ravel(corners))
        sole = bodies[mount.link].add_geom(pos=mount.position, quat=mount.quat, **floor_only)
        sole.type, sole.meshname = mujoco.mjtGeom.mjGEOM_MESH, foot
    return spec


def _check(model: Any, file: Path) -> None:
    kinds = engine().mjtJoint
    names = [model.joint(index).name for index in range(model.njnt)]
    hinges = [n for n, kind in zip(names, model.jnt_type, strict=True) if kind == kinds.mjJNT_HINGE]
    if missing := [name for name in JOINTS if name not in hinges]:
        others = ", ".join(repr(name) for name in hinges if name not in JOINTS)[:300]
        raise TwinModelFault(
            f"the model has no hinge joint named {', '.join(missing)}",
            expected=f"the hinge joints {', '.join(JOINTS)}",
            found=f"{len(JOINTS) - len(missing)} of them" + (f", and {others}" if others else ""),
            fix="give the model's joints the robot's names; their order does not matter",
            path=file,
        )
    trunk, *others_too = {model.body_rootid[model.joint(name).bodyid[0]] for name in JOINTS}
    first = model.body_jntadr[trunk]
    if others_too or first < 0 or model.jnt_type[first] != kinds.mjJNT_FREE:
        raise TwinModelFault(
            "the model's robot is fixed to the world, so it could neither walk nor fall",
            expected="one trunk with a free joint, from which all the joints hang",
            found="joints on several bodies of the world" if others_too else "no free joint",
            fix="add <freejoint/> to the trunk's body",
            path=file,
        )


def _equip(spec: Any) -> Any:
    mujoco, plain = engine(), spec.compile()
    site, kinds = mujoco.mjtObj.mjOBJ_SITE, mujoco.mjtGeom
    for key in list(spec.keys):
        spec.delete(key)  # their lengths would no longer fit
    grounds = np.isin(plain.geom_type, (int(kinds.mjGEOM_PLANE), int(kinds.mjGEOM_HFIELD)))
    if not (grounds & (plain.geom_contype + plain.geom_conaffinity > 0)).any():
        spec.worldbody.add_geom(
            name=_FLOOR, type=kinds.mjGEOM_PLANE, size=(0, 0, 1), contype=1, conaffinity=1
        )
    for theirs in spec.actuators:
        if theirs.target in JOINTS:
            # Left in place, as an author's sensor may name it, but with no force.
            theirs.gear = np.zeros(6)
    for name in JOINTS:
        _add_servo(spec, plain, name)

    trunk = spec.bodies[plain.body_rootid[plain.joint(JOINTS[0]).bodyid[0]]]
    trunk.add_site(name=_IMU, pos=links.FRAMES["imu"].position)
    spec.worldbody.add_site(name=_DOWN, quat=(0, 1, 0, 0))
    sensors = mujoco.mjtSensor
    spec.add_sensor(type=sensors.mjSENS_GYRO, objtype=site, objname=_IMU)
    spec.add_sensor(
        type=sensors.mjSENS_FRAMEZAXIS, objtype=site, objname=_DOWN, reftype=site, refname=_IMU
    )
    spec.add_sensor(type=sensors.mjSENS_FRAMEQUAT, objtype=site, objname=_IMU)
    return spec.compile()


def _add_servo(spec: Any, plain: Any, name: str) -> None:
    """Training replaces a model's own servo with this one, so the twin does too."""
    mujoco, gear = engine(), spec.joint(name)
    gear.damping[0], gear.armature = servo.VISCOUS_FRICTION, servo.ROTOR_INERTIA
    gear.actfrclimited = False
    gear.solref_friction, gear.solimp_friction = (-50000, -200), (0.99, 0.9999, 0.001, 0.5, 2)
    if (own := _play_of(plain, name)) is not None:
        play = spec.joint(plain.joint(own).name)
    else:
        play = gear.parent.add_joint(name=f"passive_duckboard/{name}", pos=gear.pos, axis=gear.axis)
        reach = links.BACKLASH_DEG if spec.compiler.degree else math.radians(links.BACKLASH_DEG)
        play.range, play.limited = (-reach, reach), True
        play.damping[0], play.armature, play.frictionloss = 0.01, 0.001, 0
        play.stiffness[0] = play.margin = play.ref = 0  # whatever the default class gives
        play.solref_limit, play.solimp_limit = (0.01, 1), (0.95, 0.999, 0.0001, 0.5, 2)
    # The whole outside load passes through the teeth, which are the ends of the play.
    spec.add_sensor(
        type=mujoco.mjtSensor.mjSENS_JOINTLIMITFRC,
        objtype=mujoco.mjtObj.mjOBJ_JOINT,
        objname=play.name,
    )
    motor = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    motor.set_to_motor()
    motor.gear, motor.forcelimited, motor.ctrllimited = (1, 0, 0, 0, 0, 0), False, False


def _play_of(model: Any, name: str) -> int | None:
    """A narrow `passive_*` hinge in the joint's own body, as upstream models backlash."""
    for other in np.flatnonzero(model.jnt_bodyid == model.joint(name).bodyid[0]):
        joint = model.joint(other)
        narrow = joint.limited[0] and np.abs(joint.range).max() <= _WIDEST_PLAY_RAD
        if joint.name.startswith("passive_") and narrow:
            return int(other)
    return None

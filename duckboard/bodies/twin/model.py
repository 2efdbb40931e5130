"""A MuJoCo model of the robot, built from the link table or from an author's own file."""

from pathlib import Path
from typing import Any

import numpy as np

from duckboard import robot
from duckboard.bodies.twin.engine import engine
from duckboard.errors import Fault
from duckboard.robot import links
from duckboard.robot.kinematics import Pose

JOINTS = tuple(robot.JOINT_NAMES[joint] for joint in robot.POLICY_JOINTS)
LONGEST_STEP_S = 0.005
# What is added to a model is named so that it meets none of an author's names.
IMU = "duckboard/imu"
FLOOR = "duckboard/floor"
_DOWN = "duckboard/down"


class TwinModelFault(Fault):
    code = "twin_model"


def servo_name(joint: str) -> str:
    return f"duckboard/{joint}"


def build_model(file: Path | None = None) -> Any:
    """With a floor, a servo on each joint, and last among its sensors gyro, gravity and quat."""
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
        body.add_joint(
            name=name,
            axis=(0, 0, 1),
            range=link.travel,
            damping=links.DAMPING,
            frictionloss=links.DRY_FRICTION,
            armature=links.ARMATURE,
        )
    for name, mount in links.FRAMES.items():
        bodies[mount.link].add_site(name=name, pos=mount.position, quat=mount.quat)
    for shape in links.SHAPES:
        mount = links.FRAMES.get(shape.on) or links.Mount(shape.on, (0, 0, 0))
        centre = np.array(Pose(mount.position, mount.quat).point(shape.centre))
        # The shapes are too rough to collide with each other: they touch only the floor.
        geom = bodies[mount.link].add_geom(
            type=getattr(mujoco.mjtGeom, f"mjGEOM_{shape.kind.upper()}"), contype=0, conaffinity=1
        )
        if shape.kind == "capsule":
            geom.fromto = [*(centre - shape.size), *(centre + shape.size)]
            geom.size = shape.radius, 0, 0
        else:
            geom.pos, geom.quat, geom.size = centre, mount.quat, shape.size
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
            name=FLOOR, type=kinds.mjGEOM_PLANE, size=(0, 0, 1), contype=1, conaffinity=1
        )
    _add_servos(spec, plain)

    trunk = spec.bodies[plain.body_rootid[plain.joint(JOINTS[0]).bodyid[0]]]
    trunk.add_site(name=IMU, pos=links.FRAMES["imu"].position)
    spec.worldbody.add_site(name=_DOWN, quat=(0, 1, 0, 0))
    sensors = mujoco.mjtSensor
    spec.add_sensor(type=sensors.mjSENS_GYRO, objtype=site, objname=IMU)
    spec.add_sensor(
        type=sensors.mjSENS_FRAMEZAXIS, objtype=site, objname=_DOWN, reftype=site, refname=IMU
    )
    spec.add_sensor(type=sensors.mjSENS_FRAMEQUAT, objtype=site, objname=IMU)
    return spec.compile()


def _add_servos(spec: Any, plain: Any) -> None:
    """An author's position servo keeps its figures. Any other actuator on a joint gives way."""
    mujoco, theirs = engine(), list(spec.actuators)
    on_joint = plain.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    for name in JOINTS:
        stiffness, damping, limits = links.STIFFNESS, 0.0, (-links.TORQUE_LIMIT, links.TORQUE_LIMIT)
        for index in np.flatnonzero(
            on_joint & (plain.actuator_trnid[:, 0] == plain.joint(name).id)
        ):
            gain, bias = plain.actuator_gainprm[index], plain.actuator_biasprm[index]
            if gain[0] > 0 and bias[1] == -gain[0]:
                stiffness, damping = gain[0], -bias[2]
                limited = plain.actuator_forcelimited[index]
                limits = tuple(plain.actuator_forcerange[index]) if limited else limits
            # Left in place, as an author's sensor may name it, but with no force.
            theirs[index].gear = np.zeros(6)
        servo = spec.add_actuator(
            name=servo_name(name),
            target=name,
            trntype=mujoco.mjtTrn.mjTRN_JOINT,
            gear=(1, 0, 0, 0, 0, 0),
            forcerange=limits,
            forcelimited=True,
            ctrllimited=False,
        )
        servo.set_to_position(kp=stiffness, kv=damping)

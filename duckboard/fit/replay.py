"""Gives recorded targets to many twins at once, and notes how each differs from the recording.

Replayed targets do not balance, so a soft spring holds each trunk to the recorded tilt. A twin
with the robot's own figures needs no such help, so the spring does not bias the fit.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.bodies.twin.figures import JOINTS, Figures
from duckboard.bodies.twin.flock import Flock
from duckboard.fit.stretch import Stretch
from duckboard.robot import kinematics, links

ANGLES, TILT, GYRO = slice(0, len(JOINTS)), slice(len(JOINTS), -3), slice(-3, None)
CHANNELS = len(JOINTS) + 5
# About three times what gravity does to topple the robot, and well damped.
_NM_PER_RAD, _NM_PER_RAD_S = 2.0, 0.04
_GRAVITY = 9.81
_PUSH_RAD = 0.05
_WORST = 2.0


class Candidate(Struct, frozen=True):
    """A robot, and what its recording owes to other things."""

    figures: Figures
    slope_deg: tuple[float, float] = (0.0, 0.0)
    """Of the floor, along the world's x and y."""
    floor_softness: float = 1.0
    """A factor of the time in which a contact springs back."""
    imu_late_ms: float = 0.0
    """Beyond the usual tick."""


class Replayer:
    def __init__(self) -> None:
        self._flocks: dict[tuple[int, int], Flock] = {}

    def errors(
        self, candidates: Sequence[Candidate], pieces: Sequence[Stretch], correction: float = 0.0
    ) -> Floats:
        """The twins less the recording: by candidate, by row of the pieces, and by channel.

        `correction` is the share of a joint's error that is taken away after each tick.
        """
        errors = []
        herd = None
        for piece in pieces:
            if herd is None or herd.hz != piece.hz:
                herd = _Herd(self._flock(candidates, piece.hz), candidates, piece.hz)
            errors.append(herd.replay(piece, correction)[:, piece.settling :])
        return np.concatenate(errors, axis=1)

    def _flock(self, candidates: Sequence[Candidate], hz: int) -> Flock:
        figures = [candidate.figures for candidate in candidates]
        if (flock := self._flocks.get((len(figures), hz))) is None:
            flock = self._flocks[len(figures), hz] = Flock(figures, hz)
        else:
            for index, each in enumerate(figures):
                flock.become(index, each)
        return flock


class _Herd:
    def __init__(self, flock: Flock, candidates: Sequence[Candidate], hz: int) -> None:
        self.flock, self.hz = flock, hz
        self._candidates = candidates
        self._all = np.arange(len(candidates))
        self._mounts = _matrices(np.array([_mount(each.figures) for each in candidates]))
        self._imu_late_rows = np.array([each.imu_late_ms / 1000 * hz for each in candidates])
        down = np.array([[*np.tan(np.radians(each.slope_deg)), -1] for each in candidates])
        self._down = down / np.linalg.norm(down, axis=1, keepdims=True)
        flock.batch.expand("opt.gravity")[:] = self._down * _GRAVITY
        flock.batch.expand("geom_solref")[..., 0] = np.outer(
            [each.floor_softness for each in candidates], flock.model.compiled.geom_solref[:, 0]
        )

    def replay(self, piece: Stretch, correction: float) -> Floats:
        flock = self.flock
        gravity, gyro = self._in_trunks(piece.gravity), self._in_trunks(piece.gyro)
        self._start(piece, gravity[0], gyro[0])
        steps = np.diff(np.rint((piece.times - piece.times[0]) / flock.step_s)).astype(int)
        errors = np.zeros((len(self._all), len(piece), CHANNELS))
        help_nm = flock.batch.bind("qfrc_applied")[:, flock.model.trunk_dofs][:, 3:]
        qpos = flock.batch.bind("qpos")
        for row, count in enumerate([*steps.tolist(), 0]):
            seen = np.einsum("bij,bi->bj", _matrices(flock.trunks[:, 3:]), self._down)
            tilt = _cross(seen, gravity[row])
            turning = flock.trunk_velocities[:, 3:] - gyro[row]
            errors[:, row, ANGLES] = flock.encoders - piece.positions[row]
            errors[:, row, TILT], errors[:, row, GYRO] = tilt[:, :2], turning
            help_nm[:] = -_NM_PER_RAD * tilt - _NM_PER_RAD_S * turning
            qpos[:, flock.model.gear_qpos] -= correction * errors[:, row, ANGLES]
            flock.targets[:], flock.gains[:] = piece.targets[row], piece.gains[row]
            flock.advance(min(count, flock.tick_steps))
            if count > flock.tick_steps:
                help_nm[:] = 0  # held for so long, it would overshoot
                flock.advance(count - flock.tick_steps)
        errors[flock.blown_up] = _WORST
        return np.nan_to_num(errors, copy=False, nan=_WORST).clip(-_WORST, _WORST, out=errors)

    def _in_trunks(self, vectors: Floats) -> Floats:
        """What the IMU read, by row and by candidate, in the frame of each one's trunk."""
        early = (
            vectors[:, None] + np.gradient(vectors, axis=0)[:, None] * self._imu_late_rows[:, None]
        )
        turned: Floats = np.einsum("bij,rbj->rbi", self._mounts, early)
        return turned

    def _start(self, piece: Stretch, gravity: Floats, gyro: Floats) -> None:
        flock = self.flock
        flock.reset(self._all)
        flock.targets[:] = piece.targets[0]
        if piece.volts:
            flock.volts[:] = piece.volts
        heading = float(piece.headings[0])
        for index, candidate in enumerate(self._candidates):
            flock.set_readings(index, piece.positions[0])
            flock.forget_targets(index, np.ones(len(JOINTS), bool))
            x, y, z = gravity[index].tolist()
            upright = kinematics.from_angles(
                math.atan2(-y, -z), math.atan2(x, math.hypot(y, z)), heading
            )
            along_x, along_y = map(math.radians, candidate.slope_deg)
            quat = kinematics.multiply(kinematics.from_angles(along_y, -along_x), upright)
            angles = np.insert(flock.angles[index], robot.MOUTH, 0)
            height, foot = _lowest(angles, quat)
            flock.trunks[index] = 0, 0, height, *quat
            if index == 0:
                velocity = _trunk_velocity(angles, piece.velocities[0], foot, gyro[0], quat)
        flock.trunk_velocities[:, :3], flock.trunk_velocities[:, 3:] = velocity, gyro
        flock.batch.bind("qvel")[:, flock.model.gear_dofs] = piece.velocities[0]
        self._take_up_play(piece)

    def _take_up_play(self, piece: Stretch) -> None:
        """A servo that pushes one way has closed its play on that side. No sensor shows this."""
        model, batch = self.flock.model, self.flock.batch
        pushes = (piece.targets - piece.positions)[: piece.settling].mean(axis=0)
        plays = batch.expand("jnt_range")[:, model.play_joints, 0] * np.tanh(pushes / _PUSH_RAD)
        batch.bind("qpos")[:, model.play_qpos] = plays
        batch.bind("qpos")[:, model.gear_qpos] -= plays


def _mount(figures: Figures) -> links.Quat:
    return kinematics.from_angles(*map(math.radians, (figures.imu_roll_deg, figures.imu_pitch_deg)))


def _lowest(angles: Floats, quat: links.Quat) -> tuple[float, str]:
    """The trunk's height when the lower foot touches the floor, and that foot."""
    depths = []
    for foot, corners in links.SOLES.items():
        pose = kinematics.Pose(quat=quat).then(*kinematics.frame_pose(foot, angles.tolist()))
        depths.append((-min(pose.point(corner)[2] for corner in corners), foot))
    return max(depths)


def _trunk_velocity(
    angles: Floats, speeds: Floats, foot: str, gyro: Floats, quat: links.Quat
) -> links.Point:
    """In the world, if that foot stands still."""
    moment_s = 1e-3
    later = angles + np.insert(speeds, robot.MOUTH, 0) * moment_s
    now, then = (
        np.array(kinematics.frame_pose(foot, a.tolist()).position) for a in (angles, later)
    )
    x, y, z = ((now - then) / moment_s - np.cross(gyro, now)).tolist()
    return kinematics.rotate(quat, (x, y, z))


def _quadratic_terms() -> Floats:
    """Each entry of a rotation's matrix is a sum of products of its quaternion's parts."""
    units = [links.IDENTITY, (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)]
    terms = np.zeros((4, 4, 3, 3))
    for i, first in enumerate(units):
        for j, (w, x, y, z) in enumerate(units):
            for column, axis in enumerate(units[1:]):
                turned = kinematics.multiply(kinematics.multiply(first, axis), (w, -x, -y, -z))
                terms[i, j, :, column] = turned[1:]
    return terms.reshape(16, 9)


_TERMS = _quadratic_terms()
_NEXT, _LAST = [1, 2, 0], [2, 0, 1]


def _matrices(quats: Floats) -> Floats:
    return ((quats[:, :, None] * quats[:, None, :]).reshape(-1, 16) @ _TERMS).reshape(-1, 3, 3)


def _cross(first: Floats, second: Floats) -> Floats:
    """NumPy's own is slow on so few vectors."""
    return first[:, _NEXT] * second[:, _LAST] - first[:, _LAST] * second[:, _NEXT]

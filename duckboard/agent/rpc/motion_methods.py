"""The socket methods that move the robot. Each only leaves a command for the tick."""

from duckboard import robot
from duckboard.agent.loop.tick import Loop
from duckboard.agent.readiness import why_not_enable
from duckboard.agent.rpc.routes import method
from duckboard.control.commands import STILL
from duckboard.control.controller import Controller
from duckboard.control.gaze import look_at
from duckboard.control.phases import DRIVING, PICKED_UP, READY, STOPPING, PhaseEvent
from duckboard.errors import Notice
from duckboard.protocol import jsonrpc, params
from duckboard.protocol.answers import ACCEPTED, Gaze, HeadAngles, Intent, accepted, refused
from duckboard.protocol.requests import RpcError
from duckboard.servos.findings import Places

HEAD_JOINT_NAMES = [robot.JOINT_NAMES[joint] for joint in robot.HEAD_JOINTS]
_NOT_DRIVING = {STOPPING: "it is being replaced", PICKED_UP: "the robot has been picked up"}


def is_home(controller: Controller) -> bool:
    """Not yet on the tick before the policy starts, since that start drops a waiting skill."""
    motions, sample = controller.motions, controller.frame.sample
    can_drive = motions and motions.walk and sample.imu_ready and not sample.imu_frozen
    about_to_drive = can_drive and controller.commands.enabled and controller.phase is READY
    return controller.homed and not about_to_drive


class MotionMethods:
    def __init__(self, loop: Loop, places: Places) -> None:
        self._loop, self._places = loop, places
        self._controller = loop.controller
        self._commands = loop.controller.commands

    @method("robot.move", on_arrival=True)
    def move(self, twist: params.Move) -> Intent:
        self._commands.set_twist((twist.vx, twist.vy, twist.vyaw), self._loop.clock())
        return ACCEPTED

    @method("robot.stop", on_arrival=True)
    def stop(self, _: params.NoParams) -> Intent:
        self._commands.set_twist(STILL, self._loop.clock())
        return ACCEPTED

    @method("robot.head", on_arrival=True)
    def head(self, head: params.Head) -> Intent:
        angles = head.neck_pitch, head.head_pitch, head.head_yaw, head.head_roll
        self._commands.set_head(angles, None if head.alpha is None else min(max(head.alpha, 0), 1))
        return ACCEPTED

    @method("robot.look", on_arrival=True)
    def look(self, point: params.Look) -> Gaze:
        head, clamped = look_at(point.x, point.y, point.z, point.neck_pitch)
        self._commands.set_head(head)
        angles = dict(zip(HEAD_JOINT_NAMES, head, strict=True))
        return Gaze(head=HeadAngles(**angles), clamped=clamped)

    @method("robot.pose", on_arrival=True)
    def pose(self, pose: params.Pose) -> Intent:
        self._commands.set_pose((pose.z, pose.roll, pose.pitch) if pose.active else None)
        return ACCEPTED

    @method("robot.mouth", on_arrival=True)
    def mouth(self, mouth: params.Mouth) -> Intent:
        travel = robot.MOUTH_OPEN_RAD - robot.MOUTH_CLOSED_RAD
        self._commands.mouth_rad = robot.MOUTH_CLOSED_RAD + travel * min(max(mouth.open, 0), 1)
        return ACCEPTED

    @method("robot.enable", on_arrival=True)
    def enable(self, request: params.Enable) -> Intent:
        if request.on is None and not request.toggle:
            raise RpcError(
                jsonrpc.INVALID_PARAMS, "on is missing, expected true or false, or toggle"
            )
        if not (not self._commands.enabled if request.toggle else request.on):
            self._commands.order(PhaseEvent.DISABLE)
            return accepted(Notice("enable.off", "disabled: holding the pose"))
        if fault := why_not_enable(self._loop, self._places):
            return refused(fault)
        self._commands.resume()
        if self._loop.enable_by_hand():
            return accepted(Notice("enable.on", "enabled: a hand stands the twin up first"))
        if not self._commands.enabled:
            self._commands.order(PhaseEvent.ENABLE)
        motions = self._controller.motions
        if motions and not motions.walk:
            text = f"enabled, but it will only hold the home pose: {motions.unavailable}"
            return accepted(Notice("enable.no_policy", text))
        return accepted(Notice("enable.on", "enabled: the policy drives once the robot is home"))

    @method("robot.init", on_arrival=True)
    def init(self, _: params.NoParams) -> Intent:
        if fault := why_not_enable(self._loop, self._places):
            return refused(fault)
        if self._commands.enabled:  # a ramp would leave it with no balance
            self._commands.halt()
            return accepted(Notice("init.enabled", "it comes to rest, and the policy balances it"))
        self._commands.order(PhaseEvent.INIT)
        return ACCEPTED

    @method("robot.relax", on_arrival=True)
    def relax(self, _: params.NoParams) -> Intent:
        self._commands.order(PhaseEvent.RELAX)
        if self._loop.motors.real and not self._loop.motors.linked:
            text = "not all servos answer: each loses its torque once it can be reached"
            return accepted(Notice("relax.unreachable", text))
        return ACCEPTED

    @method("robot.rest", on_arrival=True)
    def rest(self, _: params.NoParams) -> Intent:
        self._commands.order(PhaseEvent.REST)
        return ACCEPTED

    @method("robot.shutdown", on_arrival=True)
    def shutdown(self, _: params.NoParams) -> Intent:
        self._commands.order(PhaseEvent.SHUTDOWN)
        return ACCEPTED

    @method("robot.rebootMotors", on_arrival=True)
    def reboot_motors(self, request: params.RebootMotors) -> Intent:
        if strangers := sorted({*request.ids} - {*robot.SERVO_IDS}):
            known = ", ".join(map(str, sorted(robot.SERVO_IDS)))
            text = f"no servo has the id {strangers[0]}, expected some of: {known}"
            return refused(Notice("reboot.unknown_servo", text))
        self._commands.order(PhaseEvent.REBOOT, request.ids or robot.SERVO_IDS)
        return ACCEPTED

    @method("robot.do", on_arrival=True)
    def do(self, request: params.Do) -> Intent:
        if why := self._why_not(request.skill):
            return refused(why)
        self._commands.skills.append(request.skill)
        return ACCEPTED

    def _why_not(self, skill: str) -> Notice | None:
        controller, motions = self._controller, self._controller.motions
        waiting = self._commands.skills.copy()
        if not self._commands.enabled:
            return Notice("do.not_enabled", "the policy is not enabled: run `duckboard enable`")
        if not (motions and motions.walk):
            why = motions.unavailable if motions else "policies are not loaded yet"
            return Notice("do.no_policy", str(why))
        if refusal := controller.sequencer.refusal(skill, motions):
            return refusal
        if not is_home(controller):
            return Notice("do.not_home", "the robot has not reached its home pose yet")
        if controller.phase is not DRIVING:
            why = _NOT_DRIVING.get(controller.phase, "the IMU is not ready")
            return Notice("do.not_driving", f"the policy is not driving yet: {why}")
        chains = skill in motions.skills and motions.skills[skill].chains
        if waiting and not (chains and waiting[0] == skill):
            return Notice("do.busy", f"{waiting[0]} is still running")
        return None

"""What can be wrong with the runtime that is to run a policy."""

from duckboard.errors import Blame, Fault


class RuntimeFault(Fault):
    """onnxruntime is at fault: no file is to blame, and none would work."""

    code = "runtime"
    blame = Blame.INSTALLATION


class MissingRuntime(RuntimeFault):
    code = "runtime.missing"


class OldRuntime(RuntimeFault):
    code = "runtime.too_old"


class BrokenRuntime(RuntimeFault):
    code = "runtime.broken"

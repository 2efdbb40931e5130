"""What can be wrong with a policy file."""

from duckboard.errors import Blame, Fault


class PolicyFault(Fault):
    """This file is at fault, and another may work."""

    code = "policy"
    blame = Blame.FILE


class UnreadablePolicy(PolicyFault):
    code = "policy.unreadable"


class MissingPolicy(UnreadablePolicy):
    code = "policy.missing"


class SourceFault(PolicyFault):
    """The source gave no model, so the gate saw none."""


class SeveralPolicies(SourceFault):
    code = "policy.several"


class OversizedPolicy(PolicyFault):
    code = "policy.too_large"


class NotAModel(PolicyFault):
    code = "policy.not_a_model"


class SideFileFault(PolicyFault):
    code = "policy.side_file"


class StampFault(PolicyFault):
    """The model's IR version or an opset is newer than the runtime opens."""

    code = "policy.too_new"


class OpenFault(PolicyFault):
    code = "policy.will_not_open"


class ContractFault(PolicyFault):
    code = "policy.contract"


class ShapeFault(ContractFault):
    code = "policy.shape"


class HarmfulPolicy(PolicyFault):
    """The file hung, crashed or bloated onnxruntime."""

    code = "policy.harmful"


class ChangedPolicy(PolicyFault):
    code = "policy.changed"


class StepFault(PolicyFault):
    code = "policy.step"


class TraceFault(Fault):
    code = "trace"

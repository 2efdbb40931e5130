"""The two sets of inputs and outputs that a policy may have."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from duckboard.model.errors import ContractFault, ShapeFault
from duckboard.model.file import Model
from duckboard.model.manifest import stacked_history
from duckboard.robot import ACTION_WIDTH, OBSERVATION_WIDTH

OBSERVATION = "obs"
ACTIONS = "actions"
STATE_INPUTS = ("h_in", "c_in")
STATE_OUTPUTS = ("h_out", "c_out")
MAX_STATE_ELEMENTS = 1 << 20
_PREVIOUS_GENERATION_WIDTH = 51
_CONTRACTS = "obs -> one output (feed-forward), or obs, h_in, c_in -> actions, h_out, c_out (LSTM)"
_STATE_LAYOUT = "[layers, 1 or dynamic, hidden]"


class Port(Protocol):
    name: str
    type: str
    shape: Sequence[int | str | None]


class Contract(Struct, frozen=True):
    action_output: str
    state_shape: tuple[int, int, int] | None  # of h, and of c


def read_contract(model: Model, inputs: Sequence[Port], outputs: Sequence[Port]) -> Contract:
    try:
        return _read(inputs, outputs, has_gru="GRU" in model.header.operators)
    except ContractFault as fault:
        fault.path = model.path
        raise


def _read(inputs: Sequence[Port], outputs: Sequence[Port], has_gru: bool) -> Contract:
    ins, outs = {port.name: port for port in inputs}, {port.name: port for port in outputs}
    if OBSERVATION not in ins:
        raise ContractFault(
            f"has no input named obs; its inputs are: {_names(inputs)}",
            expected="an input named obs",
            found=_names(inputs),
            fix='export it again with input_names=["obs"]',
        )
    _require_row(ins[OBSERVATION], "observation", OBSERVATION_WIDTH)
    counts = (len(inputs), len(outputs))
    if counts == (1, 1):
        _require_row(outputs[0], "action", ACTION_WIDTH)
        return Contract(outputs[0].name, None)
    if (counts, {*ins}, {*outs}) == (
        (3, 3),
        {OBSERVATION, *STATE_INPUTS},
        {ACTIONS, *STATE_OUTPUTS},
    ):
        _require_row(outs[ACTIONS], "action", ACTION_WIDTH)
        states = [*map(ins.__getitem__, STATE_INPUTS), *map(outs.__getitem__, STATE_OUTPUTS)]
        return Contract(ACTIONS, _common_state_shape(states))

    found = f"{_names(inputs)} -> {_names(outputs)}"
    message = f"has {counts} input and output tensors ({found}), expected {_CONTRACTS}"
    fix = "export it again with exactly the inputs and outputs of one contract"
    if counts == (2, 2) and (has_gru or "h_in" in ins):
        message = f"this looks like a GRU with no c_in and c_out: it {message}"
        fix = "export it again with an input c_in, shaped as h_in, handed unchanged to c_out"
    raise ContractFault(message, expected=_CONTRACTS, found=found, fix=fix)


def _require_row(port: Port, role: str, width: int) -> None:
    layout = f"[1 or dynamic, {width}]"
    _require_float32(port, role)
    if len(port.shape) != 2:
        fault = _shape_fault(port, f"{role} shape is {_spell(port)}, expected {layout}", layout)
        match list(port.shape):
            case [_, int(steps), found] if role == "observation" and found == width:
                fault.fix = stacked_history(steps * width) or fault.fix
        raise fault
    batch, found = port.shape
    if found != width:
        if not isinstance(found, int):
            found, fix = "dynamic", "export it again with only the batch axis dynamic"
        elif (role, found) == ("observation", _PREVIOUS_GENERATION_WIDTH):
            fix = "this is the previous generation's layout: retrain it, since padding cannot help"
        elif role == "observation" and (history := stacked_history(found)):
            fix = history
        else:
            fix = "use a policy trained for the Microduck's observation and its 14 joints"
        message = f"{role} width is {found}, expected {width}"
        raise ShapeFault(message, expected=str(width), found=str(found), fix=fix)
    if not _is_single(batch):
        raise _shape_fault(port, f"{role} batch is {batch}, expected 1 or dynamic", layout)


def _common_state_shape(ports: Sequence[Port]) -> tuple[int, int, int]:
    shapes = [_state_shape(port) for port in ports]
    for port, shape in zip(ports, shapes, strict=True):
        if shape != shapes[0]:
            expected = f"{_spell(ports[0])}, as {ports[0].name}"
            message = f"state {port.name} is {_spell(port)}, expected {expected}"
            raise _shape_fault(port, message, expected)
    return shapes[0]


def _state_shape(port: Port) -> tuple[int, int, int]:
    _require_float32(port, f"state {port.name}")
    match list(port.shape):
        case [int(layers), batch, int(hidden)] if layers > 0 and hidden > 0 and _is_single(batch):
            if layers * hidden <= MAX_STATE_ELEMENTS:
                return layers, 1, hidden
            expected = f"at most {MAX_STATE_ELEMENTS:,} elements"
            message = f"state {port.name} has {layers * hidden:,} elements, expected {expected}"
        case _:
            expected = f"{_STATE_LAYOUT}, with layers and hidden fixed and positive"
            message = f"state {port.name} is {_spell(port)}, expected {expected}"
    raise _shape_fault(port, message, expected)


def _require_float32(port: Port, role: str) -> None:
    if port.type != "tensor(float)":
        found = port.type[7:-1] if port.type.startswith("tensor(") else port.type
        raise ContractFault(
            f"{role} type is {found}, expected float32",
            expected="float32",
            found=found,
            fix="export it again with float32 inputs and outputs",
        )


def _is_single(batch: int | str | None) -> bool:
    return batch == 1 or not isinstance(batch, int)


def _shape_fault(port: Port, message: str, expected: str) -> ShapeFault:
    fix = f"export it again with {port.name[:60]} shaped as expected"
    return ShapeFault(message, expected=expected, found=_spell(port), fix=fix)


def _spell(port: Port) -> str:
    sizes = (str(size) if isinstance(size, int) else "dynamic" for size in port.shape[:8])
    return f"[{', '.join(sizes)}]"


def _names(ports: Sequence[Port]) -> str:
    more = f" and {len(ports) - 8} more" if len(ports) > 8 else ""
    return ", ".join(port.name[:60] for port in ports[:8]) + more or "none"

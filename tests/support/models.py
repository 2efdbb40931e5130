"""Models built with the `onnx` package, good and bad, and the same run on bare onnxruntime."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node
WEIGHTS = np.random.default_rng(0).normal(0, 0.1, (61, 14)).astype(np.float32)


def port(name, shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def constant(name, value, dtype=np.float32):
    return numpy_helper.from_array(np.asarray(value, dtype), name)


OBS, ACTIONS = port("obs", [1, 61]), port("actions", [1, 14])


def save(path, nodes, inputs=(OBS,), outputs=(ACTIONS,), tensors=(), **stamps):
    """`stamps` are `ir_version`, `opsets`, `metadata` and `functions`."""
    opsets = stamps.get("opsets", {"": 17})
    model = helper.make_model(
        helper.make_graph(nodes, "test", inputs, outputs, tensors),
        ir_version=stamps.get("ir_version", 8),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        functions=stamps.get("functions", ()),
    )
    helper.set_model_props(model, stamps.get("metadata", {}))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def linear(path, weights=None, **stamps):
    """actions = obs @ WEIGHTS, or the tensor `weights`, which is named w."""
    tensors = [weights or constant("w", WEIGHTS)]
    return save(path, [node("MatMul", ["obs", "w"], ["actions"])], tensors=tensors, **stamps)


def with_ports(path, inputs, outputs):
    """Any contract. Each output is zeros, whose shape onnxruntime cannot infer from the graph."""
    nodes = [node("Cast", [inputs[0].name], ["float"], to=TensorProto.FLOAT)]
    nodes += [node("NonZero", ["float"], ["where"])]
    nodes += [node("ReduceMin", ["where"], ["sizes"], axes=[0], keepdims=0)]
    nodes += [node("ConstantOfShape", ["sizes"], ["zeros"])]
    for output in outputs:
        nodes.append(node("Cast", ["zeros"], [output.name], to=output.type.tensor_type.elem_type))
    return save(path, nodes, inputs, outputs)


def side_tensor(location, name="w", **place):
    """A tensor like WEIGHTS, kept in a side file that the caller writes."""
    tensor = TensorProto(name=name, dims=WEIGHTS.shape, data_type=TensorProto.FLOAT)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "length": WEIGHTS.nbytes, **place}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def counter(path, c_step=1.0):
    """An LSTM's contract with plain sums: h counts steps, and each action is the h before."""
    shape = [1, 1, 14]
    return save(
        path,
        [
            node("Add", ["h_in", "one"], ["h_out"]),
            node("Add", ["c_in", "c_step"], ["c_out"]),
            node("Squeeze", ["h_in", "axis"], ["actions"]),
        ],
        [port("c_in", shape), OBS, port("h_in", shape)],
        [port("h_out", shape), port("c_out", shape), ACTIONS],
        [constant("one", 1), constant("c_step", c_step), constant("axis", [0], np.int64)],
    )


def looping(path, turns):
    """It opens at once, and each step takes as many turns of a loop."""
    flag, row = TensorProto.BOOL, [1, 14]
    body = helper.make_graph(
        [node("Identity", ["go"], ["go_on"]), node("Tanh", ["before"], ["after"])],
        "body",
        [port("turn", [], TensorProto.INT64), port("go", [], flag), port("before", row)],
        [port("go_on", [], flag), port("after", row)],
    )
    nodes = [
        node("MatMul", ["obs", "w"], ["start"]),
        node("Loop", ["turns", "true", "start"], ["actions"], body=body),
    ]
    tensors = [constant("turns", turns, np.int64), constant("true", True, bool)]
    return save(path, nodes, tensors=[constant("w", WEIGHTS), *tensors])


def _with_folded_constant(path, nodes, tensors):
    """onnxruntime computes `nodes`, from constants to `big`, while it opens the file."""
    nodes = [
        *nodes,
        node("ReduceMax", ["big"], ["bias"], keepdims=0),
        node("Gemm", ["obs", "w", "bias"], ["actions"]),
    ]
    return save(path, nodes, tensors=[constant("w", WEIGHTS), *tensors])


def hangs_when_opened(path):
    nodes = [
        node("Expand", ["one", "shape"], ["image"]),
        node("MaxPool", ["image"], ["big"], kernel_shape=[1000, 1000]),
    ]
    tensors = [constant("one", 1), constant("shape", [1, 1, 2000, 2000], np.int64)]
    return _with_folded_constant(path, nodes, tensors)


def bloats_when_opened(path):
    """Forty tensors of 64 MB, all needed at once."""
    names = [f"part{index}" for index in range(40)]
    nodes = [node("Expand", [f"{name}.value", "shape"], [name]) for name in names]
    tensors = [constant(f"{name}.value", index) for index, name in enumerate(names)]
    nodes.append(node("Sum", names, ["big"]))
    return _with_folded_constant(path, nodes, [*tensors, constant("shape", [16e6], np.int64)])


def crashes_when_opened(path):
    """The least int32 divided by -1, on which an x86 CPU raises SIGFPE."""
    nodes = [
        node("Div", ["least", "minus_one"], ["quotient"]),
        node("Cast", ["quotient"], ["big"], to=TensorProto.FLOAT),
    ]
    tensors = [constant("least", [-(2**31)], np.int32), constant("minus_one", [-1], np.int32)]
    return _with_folded_constant(path, nodes, tensors)


def drive_directly(path, observations, resets=()):
    """The actions of onnxruntime alone, with robotd's options. State is zeroed at `resets`."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_LAYOUT
    session = onnxruntime.InferenceSession(str(path), options)
    zeros = {
        one.name: np.zeros(one.shape, np.float32)
        for one in session.get_inputs()
        if one.name != "obs"
    }
    state, actions = zeros, []
    for index, observation in enumerate(observations):
        feed = {"obs": np.float32([observation]), **(zeros if index in resets else state)}
        action, *memory = session.run(["actions", "h_out", "c_out"] if zeros else None, feed)
        state = dict(zip(("h_in", "c_in"), memory, strict=False))
        actions.append(action[0])
    return np.array(actions)


def swollen(path, mib):
    """A small file whose weights onnxruntime computes, and keeps, when it opens it."""
    width = mib * 2**20 // (4 * 61)
    nodes = [
        node("Expand", ["seed", "shape"], ["wide"]),
        node("MatMul", ["obs", "wide"], ["hidden"]),
        node("Gather", ["hidden", "first"], ["actions"], axis=1),
    ]
    tensors = [
        constant("seed", 1e-3),
        constant("shape", [61, width], np.int64),
        constant("first", range(14), np.int64),
    ]
    return save(path, nodes, tensors=tensors, metadata={"name": path.name})

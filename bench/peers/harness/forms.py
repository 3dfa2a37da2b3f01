# mypy: disable-error-code="import-untyped,import-not-found"
"""The forms in which a model is offered to the peers."""

import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from .agreement import Feed

CPU = ["CPUExecutionProvider"]
Level = onnxruntime.GraphOptimizationLevel


def quiet_options() -> Any:
    """onnxruntime's options for one thread, no log and no denormal numbers."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # This sets the thread's mode, so it holds for tract too.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return options


def undeclared(path: Path) -> onnx.ModelProto:
    """Load a model without its inner and output shapes, which are hints and often wrong."""
    model = onnx.load(path)
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def fixed(path: Path, feed: Feed, constants: Collection[str]) -> bytes:
    """The model with the shapes of feed, some inputs as constants, and no branches."""
    model = undeclared(path)
    while branches := [node for node in model.graph.node if node.op_type == "If"]:
        inline(model.graph, branches[0], holds(model, branches[0].input[0], feed))
    for port in list(model.graph.input):
        if port.name in constants:
            model.graph.input.remove(port)
            value = numpy_helper.from_array(feed[port.name], port.name)
            model.graph.initializer.append(value)
        elif port.name in feed:
            sizes = zip(port.type.tensor_type.shape.dim, feed[port.name].shape)
            for dim, size in sizes:
                dim.dim_value = size
    return bytes(model.SerializeToString())


def holds(model: onnx.ModelProto, condition: str, feed: Feed) -> bool:
    model.graph.output.add(name=condition)
    options = quiet_options()
    options.graph_optimization_level = Level.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, CPU)
    model.graph.output.pop()
    return bool(session.run([condition], feed)[0].item())


def inline(graph: onnx.GraphProto, branching: onnx.NodeProto, condition: bool) -> None:
    """Put the branch that is taken in place of an If. Some peers refuse one, or crash on it."""
    name = "then_branch" if condition else "else_branch"
    branch = next(a.g for a in branching.attribute if a.name == name)
    renames = [
        helper.make_node("Identity", [inner.name], [outer]) for inner, outer in zip(branch.output, branching.output)
    ]
    graph.initializer.extend(branch.initializer)
    place = list(graph.node).index(branching)
    for node in reversed([*branch.node, *renames]):
        graph.node.insert(place + 1, node)
    del graph.node[place]


def simplified(model: bytes) -> bytes:
    """The model with constants and shape arithmetic folded, in standard operators."""
    options = quiet_options()
    options.graph_optimization_level = Level.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = f"{folder}/model.onnx"
        onnxruntime.InferenceSession(model, options, CPU)
        return Path(options.optimized_model_filepath).read_bytes()


def idle(inputs: int, outputs: int) -> tuple[bytes, Feed, Feed]:
    """A model that only copies single values, with its inputs and outputs."""
    feed: Feed = {f"x{i}": np.ones(1, np.float32) for i in range(inputs)}
    results: Feed = {f"y{i}": np.ones(1, np.float32) for i in range(outputs)}

    def ports(names: Feed) -> list[onnx.ValueInfoProto]:
        kind = onnx.TensorProto.FLOAT
        return [helper.make_tensor_value_info(name, kind, [1]) for name in names]

    nodes = [helper.make_node("Identity", [f"x{i % inputs}"], [name]) for i, name in enumerate(results)]
    graph = helper.make_graph(nodes, "idle", ports(feed), ports(results))
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    return model.SerializeToString(), feed, results


def weight_bytes(path: Path) -> int:
    tensors = onnx.load(path).graph.initializer
    return sum(numpy_helper.to_array(tensor).nbytes for tensor in tensors)

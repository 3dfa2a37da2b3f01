"""Small models that meet one operator with extreme values or odd attributes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]


@dataclass
class Case:
    """A graph under construction, and its inputs."""

    name: str
    opset: int = 22
    # Each step along the first axis is judged alone, so that a huge value cannot hide the others.
    by_step: bool = True
    # It works along time in a way that need not stream, or at a length that need not suit it.
    may_be_refused: bool = False
    # Why onnxruntime is not the last word. A step may then be as ONNX's reference has it.
    disputed: str = ""

    inputs: dict[str, Array] = field(default_factory=dict)
    declared: list[onnx.ValueInfoProto] = field(default_factory=list)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    weights: list[onnx.TensorProto] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def signal(self, values: Array, time_axis: int = 0) -> str:
        name = f"x{len(self.inputs)}"
        shape = ["T" if axis == time_axis else size for axis, size in enumerate(values.shape)]
        self.declared.append(helper.make_tensor_value_info(name, code_of(values.dtype), shape))
        self.inputs[name] = values
        return name

    def constant(self, values: Any) -> str:
        array = np.asarray(values)
        if not isinstance(values, np.ndarray | np.generic) and array.dtype == np.float64:
            array = array.astype(np.float32)
        self.weights.append(numpy_helper.from_array(array, f"c{len(self.weights)}"))
        return str(self.weights[-1].name)

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node. An input is a name or a constant, and an attribute of None is left out."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.outputs = [f"y{len(self.nodes)}_{i}" for i in range(count)]
        self.nodes.append(helper.make_node(operator, names, self.outputs, **attributes))
        return self.outputs

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def cast(self, x: str, dtype: Any) -> str:
        return self.op("Cast", x, to=code_of(dtype))

    def model(self) -> onnx.ModelProto:
        """The model whose outputs are those of the last node."""
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, self.name, self.declared, outputs, self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])


def code_of(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def named(operator: str, *details: Any) -> str:
    words = [getattr(detail, "__name__", None) or str(detail) for detail in details if detail != {}]
    return "_".join("".join(c if c.isalnum() or c in "-." else " " for c in " ".join([operator, *words])).split())

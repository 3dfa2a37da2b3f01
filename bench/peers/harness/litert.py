# mypy: disable-error-code="import-untyped,import-not-found"
"""LiteRT on one thread, in each of the ways in which it can run a file on the CPU."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.options import CpuOptions, Options

from .agreement import Feed
from .calls import Call
from .engines import Session


class Interpreted:
    def __init__(self, model: bytes, **options: Any) -> None:
        self.engine = Interpreter(model_content=model, num_threads=1, **options)
        self.engine.allocate_tensors()
        self.inputs = {port["name"]: port["index"] for port in self.engine.get_input_details()}
        self.outputs = {port["name"]: port["index"] for port in self.engine.get_output_details()}
        # The wrapper's own invoke first counts references in Python.
        self.run: Callable[[], object] = self.engine._interpreter.Invoke

    def put(self, feed: Feed) -> None:
        for name, index in self.inputs.items():
            self.engine.set_tensor(index, feed[name])

    def results(self) -> Feed:
        return {name: self.engine.get_tensor(index) for name, index in self.outputs.items()}


class Compiled:
    def __init__(self, model: bytes) -> None:
        self.engine = CompiledModel.from_buffer(model, options=Options(cpu_options=CpuOptions(num_threads=1)))
        ports = Interpreter(model_content=model)
        self.inputs = list(zip(ports.get_input_details(), self.engine.create_input_buffers(0)))
        self.outputs = list(zip(ports.get_output_details(), self.engine.create_output_buffers(0)))
        buffers = ([buffer.capsule for _, buffer in side] for side in (self.inputs, self.outputs))
        self.run: Callable[[], object] = partial(self.engine._model.RunByIndex, 0, *buffers)

    def put(self, feed: Feed) -> None:
        for port, buffer in self.inputs:
            buffer.write(feed[port["name"]])

    def results(self) -> Feed:
        return {port["name"]: buffer.read(int(np.prod(port["shape"])), port["dtype"]) for port, buffer in self.outputs}


FORMS: dict[str, Callable[[bytes], Session]] = {
    "XNNPACK": Interpreted,
    "XNNPACK, latest features": partial(Interpreted, experimental_default_delegate_latest_features=True),
    "XNNPACK, compiled model": Compiled,
    "no delegate": partial(Interpreted, experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES),
}


def scales(model: bytes) -> dict[str, tuple[float, int]]:
    """The scale and zero point of each quantised input and output."""
    engine = Interpreter(model_content=model)
    ports = engine.get_input_details() + engine.get_output_details()
    return {port["name"]: port["quantization"] for port in ports if port["quantization"][0]}


@cache
def idle_call(form: str) -> Call:
    """A call of a model that negates a single value."""
    tensors = [schema.TensorT(shape=[1], name=name) for name in ("x", "y")]
    graph = schema.SubGraphT(tensors, [0], [1], [schema.OperatorT(inputs=[0], outputs=[1])])
    negate = schema.BuiltinOperator.NEG
    code = schema.OperatorCodeT(deprecatedBuiltinCode=negate, builtinCode=negate)
    builder = flatbuffers.Builder()
    builder.Finish(schema.ModelT(3, [code], [graph], buffers=[schema.BufferT()]).Pack(builder), b"TFL3")
    return Call("litert", "idle", FORMS[form](bytes(builder.Output())), [{"x": np.ones(1, np.float32)}], 1)

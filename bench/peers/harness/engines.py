# mypy: disable-error-code="import-untyped,import-not-found"
"""The peers, each on one thread and behind the cheapest call that it offers."""

import tempfile
from collections.abc import Callable
from ctypes import byref, c_void_p
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnxruntime
import openvino
import tract
from tract.bindings import check, lib

from .agreement import Feed
from .forms import CPU, quiet_options


class Session(Protocol):
    """A loaded model. Only run is timed; copying in and out is not."""

    run: Callable[[], object]

    def put(self, feed: Feed) -> None: ...

    def results(self) -> Feed: ...


def open_onnxruntime(model: bytes) -> Any:
    return onnxruntime.InferenceSession(model, quiet_options(), CPU)


class Onnxruntime:
    def __init__(self, model: bytes, feed: Feed, results: Feed) -> None:
        self.session = open_onnxruntime(model)
        self.binding = self.session.io_binding()
        self.inputs = {name: x.copy() for name, x in feed.items()}
        self.outputs = {name: np.zeros_like(x) for name, x in results.items()}
        for arrays, bind in (
            (self.inputs, self.binding.bind_input),
            (self.outputs, self.binding.bind_output),
        ):
            for name, x in arrays.items():
                bind(name, "cpu", 0, x.dtype, x.shape, x.ctypes.data)
        self.run: Callable[[], object] = partial(self.session.run_with_iobinding, self.binding)

    def put(self, feed: Feed) -> None:
        for name, x in self.inputs.items():
            x[...] = feed[name]

    def results(self) -> Feed:
        return self.outputs


class OpenVino:
    def __init__(self, model: bytes, feed: Feed, results: Feed) -> None:
        core = openvino.Core()
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": 1,
            "NUM_STREAMS": 1,
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": False,
        }
        compiled = core.compile_model(core.read_model(model), "CPU", settings)
        self.request = compiled.create_infer_request()
        self.inputs = {name: self.request.get_tensor(name).data for name in feed}
        self.names = list(results)
        # The wrapper's own infer sorts through its arguments in Python, and copies the outputs.
        native: Any = openvino._pyopenvino.InferRequest
        self.run: Callable[[], object] = partial(native.infer, self.request, {}, True, False)

    def put(self, feed: Feed) -> None:
        for name, x in self.inputs.items():
            x[...] = feed[name]

    def results(self) -> Feed:
        return {name: self.request.get_tensor(name).data for name in self.names}


def open_tract(model: bytes) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(model)
        return tract.onnx().load(path)


class Tract:
    """Calls tract's C interface, since its Python wrapper makes objects on every run."""

    def __init__(self, typed: Any, outputs: list[str]) -> None:
        self.input_names = [typed.input_name(i) for i in range(typed.input_count())]
        self.output_names = outputs
        self.runnable = typed.into_runnable()
        self.state = self.runnable.spawn_state()
        self.tensors: list[Any] = []
        self.inputs = (c_void_p * len(self.input_names))()
        self.outputs = (c_void_p * len(outputs))()
        self.run: Callable[[], object] = partial(lib.tract_state_run, self.state.ptr, self.inputs, self.outputs)

    @classmethod
    def plain(cls, model: bytes, _: Feed, results: Feed) -> "Tract":
        return cls(open_tract(model).into_model(), list(results))

    @classmethod
    def afresh(cls, model: bytes, feed: Feed, results: Feed) -> "Tract":
        """With a new state for each run. A kept one is cheaper, but carries a GRU's memory over."""
        self = cls.plain(model, feed, results)
        run = lib.tract_runnable_run
        self.run = partial(run, self.runnable.ptr, self.inputs, self.outputs)
        return self

    def put(self, feed: Feed) -> None:
        for i, address in enumerate(self.outputs):
            if address:
                check(lib.tract_tensor_destroy(byref(c_void_p(address))))
                self.outputs[i] = None
        self.tensors = [tract.Tensor.from_numpy(feed[n]) for n in self.input_names]
        self.inputs[:] = [tensor.ptr for tensor in self.tensors]

    def results(self) -> Feed:
        check(not all(self.outputs))
        tensors = [tract.Tensor(c_void_p(address)) for address in self.outputs]
        self.outputs[:] = [None] * len(tensors)
        return {n: tensor.to_numpy() for n, tensor in zip(self.output_names, tensors)}


PEERS: dict[str, Callable[[bytes, Feed, Feed], Session]] = {
    "onnxruntime": Onnxruntime,
    "tract": Tract.plain,
    "openvino": OpenVino,
}

"""Run models under onnxruntime for the tests of ops/onnx, which start this script and talk to it by pipe.

A request is a model and a float32 input named x. The answer is the output y, or a rank of -1 if onnxruntime
rejects the input. Sizes are little-endian int64. Bytes follow their count, and a tensor is its rank, its
shape and its values. An empty model stands for the one before.
"""

from __future__ import annotations

import sys
from typing import BinaryIO

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException


def read_sizes(source: BinaryIO, count: int) -> list[int]:
    return [int(size) for size in np.frombuffer(source.read(8 * count), "<i8")]


def read_tensor(source: BinaryIO) -> NDArray[np.float32]:
    shape = read_sizes(source, read_sizes(source, 1)[0])
    return np.frombuffer(source.read(4 * int(np.prod(shape))), "<f4").reshape(shape)


def load(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # The reference is the graph as written, not onnxruntime's rewrites of it.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def answer(session: onnxruntime.InferenceSession, x: NDArray[np.float32]) -> bytes:
    try:
        (y,) = session.run(None, {"x": x})
    except (Fail, InvalidArgument, RuntimeException):
        return np.array([-1], "<i8").tobytes()
    return np.array([y.ndim, *y.shape], "<i8").tobytes() + bytes(y.astype("<f4").tobytes())


def main() -> None:
    source, sink = sys.stdin.buffer, sys.stdout.buffer
    while size := read_sizes(source, 1):
        if size[0]:
            session = load(source.read(size[0]))
        sink.write(answer(session, read_tensor(source)))
        sink.flush()


if __name__ == "__main__":
    main()

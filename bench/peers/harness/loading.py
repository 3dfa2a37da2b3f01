# mypy: disable-error-code="import-untyped,import-not-found"
"""onnxruntime's side of large_models.py. Each task runs in a process of its own, and prints a number."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from .agreement import OUR_TOLERANCE, Feed, require_agreement


def open_session(model: Path | bytes, optimise: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def first_call(case: Path, session: Any) -> Feed:
    """Return the first window of the case's input, or all of it, with zeros for any state."""
    words = (case / "flags").read_text().split()
    flags = dict(zip(words[::2], words[1::2]))
    name, _, axis = flags["--axis"].rpartition("=")
    feed = {name: np.load(case / "input.npz")[name]}
    if "--window" in flags:
        feed[name] = feed[name].take(range(int(flags["--window"])), int(axis))
    for state in session.get_inputs()[1:]:
        shape = [size if isinstance(size, int) else 1 for size in state.shape]
        feed[state.name] = np.zeros(shape, np.int64 if state.type == "tensor(int64)" else np.float32)
    return feed


def load(case: Path) -> float:
    start = time.perf_counter()
    session = open_session(case / "model.onnx")
    seconds = time.perf_counter() - start
    del session  # Freeing it is no part of the load.
    return seconds


def run(case: Path) -> int:
    session = open_session(case / "model.onnx")
    return len(session.run(None, first_call(case, session)))


def activations(case: Path) -> int:
    """Return the most bytes that depend on the input and are alive at once, with the nodes in the file's order."""
    import onnx  # It would count in the other tasks' peaks.

    model = onnx.load(case / "model.onnx")
    graph = model.graph
    last_reader = {name: place for place, node in enumerate(graph.node) for name in node.input}
    last_reader |= {port.name: len(graph.node) for port in graph.output}
    varying = {port.name for port in graph.input} - {weights.name for weights in graph.initializer}
    results: list[str] = []
    for node in graph.node:
        if varying.intersection(node.input) and node.op_type != "Shape":
            varying.update(node.output)
            results += [name for name in node.output if name in last_reader]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
    session = open_session(model.SerializeToString(), optimise=False)
    feed = first_call(case, session)
    sizes = {name: np.asarray(x).nbytes for name, x in zip(results, session.run(results, feed))}
    alive, most = {name: x.nbytes for name, x in feed.items()}, 0
    for place, node in enumerate(graph.node):
        alive |= {name: sizes[name] for name in node.output if name in sizes}
        most = max(most, sum(alive.values()))
        alive = {name: size for name, size in alive.items() if last_reader.get(name, 0) > place}
    return most


def error(case: Path, output: Path) -> float:
    return require_agreement(np.load(output), np.load(case / "expected.npz"), OUR_TOLERANCE)


if __name__ == "__main__":
    tasks: dict[str, Any] = {"load": load, "run": run, "activations": activations, "error": error}
    print(json.dumps(tasks[sys.argv[1]](*map(Path, sys.argv[2:]))))

"""Quantise float models with onnxruntime, in all its forms, for TestQuantisedCases in ops/onnx.

    python tools/export_quantised_cases.py FOLDER ZOO...
    PULSE_QUANTISED_CASES=FOLDER go test ./ops/onnx -run QuantisedCases

A ZOO is a folder of cases, such as export_zoo.py writes. Each new case has the float model's input.npz and
expected.npz, and in case.json a bound: 1.5 times onnxruntime's own distance from the float model.
"""

from __future__ import annotations

import argparse
import json
import logging
import shutil
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

Arrays = dict[str, NDArray[Any]]

SYMMETRIC = {"extra_options": {"ActivationSymmetric": True}}
UNSIGNED = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
FIXED_SCALES: list[dict[str, Any]] = [
    {},
    {"per_channel": True},
    UNSIGNED,
    {**UNSIGNED, "per_channel": True},
    {"activation_type": QuantType.QUInt8, "per_channel": True, "reduce_range": True},
    SYMMETRIC,
]
OPTIONS: dict[str, list[dict[str, Any]]] = {
    "dynamic": [
        {},
        {"per_channel": True, "reduce_range": True},
        {"weight_type": QuantType.QUInt8},
        {"weight_type": QuantType.QUInt8, "per_channel": True},
        {"extra_options": {"MatMulConstBOnly": False}},
    ],
    "qdq": [
        *FIXED_SCALES,
        {"activation_type": QuantType.QUInt16, "extra_options": {"UseQDQContribOps": True}},
        {
            "activation_type": QuantType.QInt16,
            "weight_type": QuantType.QInt16,
            "extra_options": {"UseQDQContribOps": True},
        },
        {
            "extra_options": {"AddQDQPairToWeight": True, "DedicatedQDQPair": True, "QuantizeBias": False},
            "per_channel": True,
        },
    ],
    "qoperator": FIXED_SCALES,
}


def run(model: Path, inputs: Arrays, options: dict[str, Any], optimise: bool) -> tuple[Arrays, list[Arrays]]:
    """The outputs on a whole signal, and the inputs of each call that this takes."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    if not optimise:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, settings)
    names, ports = [port.name for port in session.get_outputs()], session.get_inputs()
    if not options:
        return dict(zip(names, session.run(None, inputs), strict=True)), [inputs]
    carry, signal, frames = options.get("carry", {}), ports[0].name, inputs[ports[0].name]
    if size := options.get("window"):
        axis = ports[0].shape.index(size)
        starts = range(0, frames.shape[axis] - size + 1, options["hop"])
        frames = np.stack([frames.take(range(at, at + size), axis) for at in starts])
    state: Arrays = {port.name: np.zeros(port.shape, np.float32) for port in ports[1:]}
    calls, steps = [], []
    for frame in frames:
        calls.append({signal: frame, **state})
        steps.append(dict(zip(names, session.run(None, calls[-1]), strict=True)))
        state = {into: steps[-1][out] for out, into in carry.items()}
    return {name: np.stack([step[name] for step in steps]) for name in names if name not in carry}, calls


class Calls:
    """The calibration data, as the quantiser reads it."""

    def __init__(self, calls: list[Arrays]) -> None:
        self.left = iter(calls)

    def get_next(self) -> Arrays | None:
        return next(self.left, None)


def quantise(source: Path, target: Path, form: str, choice: int, calls: list[Arrays]) -> None:
    options = OPTIONS[form][choice % len(OPTIONS[form])]
    if choice // len(OPTIONS[form]) % 2:
        quantization.quant_pre_process(source, target, skip_symbolic_shape=True)
        source = target
    model = onnx.load(source)
    del model.graph.value_info[:]  # The quantiser transposes weights, and then trips over their recorded shapes.
    if form == "dynamic":
        quantization.quantize_dynamic(model, target, **options)
    else:
        kind = QuantFormat.QDQ if form == "qdq" else QuantFormat.QOperator
        quantization.quantize_static(model, target, Calls(calls), quant_format=kind, **options)


def produce(source: Path, folder: Path, form: str, choice: int) -> None:
    facts = json.loads((source / "case.json").read_text()) if (source / "case.json").exists() else {}
    options, inputs = facts.get("options", {}), dict(np.load(source / "input.npz"))
    floats, calls = run(source / "model.onnx", inputs, options, optimise=False)
    folder.mkdir(parents=True, exist_ok=True)
    model = folder / "model.onnx"
    quantise(source / "model.onnx", model, form, choice, calls)
    if not any("Quantize" in node.op_type for node in onnx.load(model).graph.node):
        raise ValueError("it has nothing to quantise")
    results = [run(model, inputs, options, optimise)[0] for optimise in (False, True)]
    bound = {name: 1.5 * max(float(np.abs(got[name] - want).max()) for got in results) for name, want in floats.items()}
    for name, want in floats.items():
        if not bound[name] <= np.abs(want).max():
            raise ValueError("quantising ruins it in onnxruntime too")
    for name in ("input.npz", "expected.npz"):
        shutil.copyfile(source / name, folder / name)
    (folder / "case.json").write_text(json.dumps({"options": options, "bound": bound}) + "\n")


def streams(case: Path) -> bool:
    facts = case / "case.json"
    return not case.name.startswith("refuse_") and not (facts.exists() and "refused" in json.loads(facts.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description="Quantise float models with onnxruntime.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("zoos", type=Path, nargs="+")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take about one model in N, by its name")
    parser.add_argument("--seed", type=int, default=0, help="for the choice of each case's options")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    onnxruntime.set_default_logger_severity(4)
    cases = [model.parent for zoo in args.zoos for model in sorted(zoo.glob("*/model.onnx")) if streams(model.parent)]
    for case in cases:
        if zlib.adler32(case.name.encode()) % args.every:
            continue
        for form, options in OPTIONS.items():
            choice = (zlib.crc32(case.name.encode()) + args.seed) % (2 * len(options))
            folder = args.folder / f"{case.name}.{form}{choice}"
            try:
                produce(case, folder, form, choice)
            except Exception as error:  # noqa: BLE001 - The quantiser fails in many ways.
                shutil.rmtree(folder, ignore_errors=True)
                print("left out", folder.name, " ".join(str(error).split())[:120], flush=True)


if __name__ == "__main__":
    main()
